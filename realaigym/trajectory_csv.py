"""Trajectory files: the leaderboard's CSV format, and the variants that other programs save."""

import csv
import math
import re
from array import array
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import numpy as np

from pendulum_rl import Array, Trajectory

COLUMNS = ("time", "pos_meas1", "pos_meas2", "vel_meas1", "vel_meas2", "tau_con1", "tau_con2")
PLANNER_COLUMNS = ("time", "pos1", "pos2", "vel1", "vel2", "tau1", "tau2")
UNITS = ("s", "rad", "rad", "rad/s", "rad/s", "Nm", "Nm")
MAX_FILE_SIZE = 100e6  # bytes
MAX_START_TIME = 60.0  # s; no episode is longer, so a later first stamp is from an absolute clock


def write_trajectory(path: str | Path, trajectory: Trajectory) -> None:
    """Write `trajectory` to `path` in the leaderboard's format."""
    np.savetxt(path, np.column_stack(trajectory), "%s", ",", header=",".join(COLUMNS), comments="")


def read_trajectory(path: str | Path) -> Trajectory:
    """Read `path` by its column names. A ValueError names the file, the line and the cause."""
    if Path(path).stat().st_size > MAX_FILE_SIZE:
        raise ValueError(f"{path}: larger than the limit of {MAX_FILE_SIZE / 1e6:g} MB")
    with open(path, encoding="utf-8-sig", errors="replace", newline="") as file:
        header_line, header, separator = find_header(file, path)
        lines = drop_truncated_line(file, separator)
        rows = csv.reader(lines, delimiter=separator, skipinitialspace=True)
        try:
            table = parse_rows(rows, header)
        except (ValueError, csv.Error) as error:
            raise ValueError(f"{path}, line {header_line + rows.line_num}: {error}") from None
    if len(table) < 2:
        raise ValueError(f"{path}, line {header_line}: fewer than two rows follow the column names")
    start_time = table[0, 0] if table[0, 0] > MAX_START_TIME else 0
    return Trajectory(table[:, 0] - start_time, table[:, 1:5], table[:, 5:])


def find_header(lines: Iterator[str], path: str | Path) -> tuple[int, list[str], str]:
    """Return the number, labels and separator of the first of `lines` with several column names."""
    names = {parse_label(label)[0] for label in COLUMNS + PLANNER_COLUMNS}
    for line_number, line in enumerate(islice(lines, 1000), 1):
        text = line[:100_000].rstrip("\r\n\t, ;")
        for separator in ",;\t":
            labels = next(csv.reader([text], delimiter=separator, skipinitialspace=True))
            if len(names & {parse_label(label)[0] for label in labels}) > 1:
                return line_number, labels, separator
    expected = f"{','.join(COLUMNS)} as UTF-8 text, separated by commas, semicolons or tabs"
    raise ValueError(f"{path}, line 1: found no column names; expected {expected}")


def drop_truncated_line(lines: Iterator[str], separator: str) -> Iterator[str]:
    """Yield `lines`, without a last one that a logger stopped writing before its end.

    Such a line has no line ending, and fewer cells or a shorter exponent than the previous one.
    """

    def measure_length(line: str) -> tuple[int, bool, int]:
        *cells, last_cell = line.strip().lower().split(separator)
        return len(cells), last_cell[-1:].isdigit(), len(last_cell.partition("e")[2])

    previous = ""
    for line in lines:
        if line.endswith(("\n", "\r")) or measure_length(line) >= measure_length(previous):
            yield line
        previous = line


def find_columns(header: list[str]) -> list[int]:
    """Return the index in `header` of each of COLUMNS, and validate any unit in its label."""
    names = [parse_label(label)[0] for label in header]
    indices = []
    for official, planner, unit in zip(COLUMNS, PLANNER_COLUMNS, UNITS, strict=True):
        name, _ = parse_label(official if parse_label(official)[0] in names else planner)
        if names.count(name) != 1:
            spellings = " or ".join(dict.fromkeys((official, planner)))
            raise ValueError(f"column {spellings} is {'repeated' if name in names else 'missing'}")
        index = names.index(name)
        if parse_label(header[index])[1] not in ("", unit.lower()):
            raise ValueError(f"the unit of column {header[index].strip()!r} must be {unit}")
        indices.append(index)
    return indices


def parse_label(label: str) -> tuple[str, str]:
    """Return the normalised name and unit of a column `label`: 'Pos 1 [rad]' is ('pos1', 'rad')."""
    name, unit, *_ = *re.split(r"[][()]", label.lower()), ""
    unit = re.sub(r"[\s*·.]", "", unit)
    unit = re.sub(r"radians?", "rad", re.sub(r"sec(ond)?s?", "s", unit))
    return re.sub(r"[\s_#-]", "", name), unit


def parse_rows(rows: Iterator[list[str]], header: list[str]) -> Array:
    """Return the numbers of the non-empty `rows` as (row_count, 7), in the order of COLUMNS."""
    indices = find_columns(header)
    numbers = array("d")
    previous_time = -math.inf
    decimal_marks: set[str] = set()
    for row in rows:
        if not "".join(row).strip():
            continue
        if len(row) < len(header) or "".join(row[len(header) :]).strip():
            raise ValueError(f"{len(row)} cells under {len(header)} column names")
        text = "".join([row[index] for index in indices])
        decimal_marks.update(mark for mark in ".," if mark in text)
        if len(decimal_marks) > 1:
            raise ValueError("numbers use both '.' and ','; keep one, as the decimal mark")
        values = [parse_number(row[index], header[index]) for index in indices]
        if values[0] < previous_time:
            raise ValueError(f"time decreases from {previous_time:g} to {values[0]:g}")
        previous_time = values[0]
        numbers.extend(values)
    return np.array(numbers).reshape(-1, len(COLUMNS))


def parse_number(cell: str, label: str) -> float:
    """Return `cell` as a finite float, or raise a ValueError that names its column `label`."""
    try:
        value = float(cell.replace(",", ".").replace("\N{MINUS SIGN}", "-"))
    except ValueError:
        value = math.nan
    if not math.isfinite(value):
        description = f"{cell[:40]!r}, not a finite number" if cell.strip() else "empty"
        raise ValueError(f"{label.strip()} is {description}")
    return value

"""Atomic writes, directory locks, and errors that name the file."""

import csv
import io
import json
import os
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from pendulum_rl import Trajectory

FORMAT = 3  # the version of all stored JSON and NPZ files

Arrays = Mapping[str, np.ndarray]


class WriteError(OSError):
    """A failed write. Any other OSError is treated as invalid input."""


def write_atomically(path: Path, write: Callable[[Path], object]) -> None:
    """Call `write` with a temporary path, which replaces `path` if that succeeds."""
    temporary_path = path.with_name(f".draft-{os.getpid()}-{path.name}")
    try:
        write(temporary_path)
        with temporary_path.open("r+b") as file:
            os.fsync(file.fileno())
        temporary_path.replace(path)
    except OSError as error:
        raise WriteError(f"cannot write {path}: {error.strerror or error}") from None
    finally:
        if temporary_path.exists():
            temporary_path.unlink()


def write_json(path: Path, content: Mapping[str, object]) -> None:
    """Write `content` to `path`, with the current `format` unless it has its own."""
    text = json.dumps({"format": FORMAT, **content}, indent=1)
    write_atomically(path, lambda file: file.write_text(text))


def write_arrays(path: Path, arrays: Arrays) -> None:
    """Write `arrays` and the current `format` to the NPZ file `path`."""
    write_atomically(path, lambda file: np.savez(file, format=FORMAT, **arrays))  # type: ignore[arg-type]


def write_history(path: Path, history: Mapping[str, Sequence[float]]) -> None:
    """Write the columns of `history` to the CSV file `path`."""
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows([history, *zip(*history.values(), strict=True)])
    write_atomically(path, lambda file: file.write_text(text.getvalue()))


@contextmanager
def wrap_read_errors(path: Path, advice: str = "") -> Iterator[None]:
    """Re-raise any exception except `WriteError` as a ValueError with `path` and `advice`."""
    try:
        yield
    except WriteError:
        raise
    except Exception as error:  # Corrupt archives raise many types of exception.
        cause = getattr(error, "strerror", None) or str(error) or type(error).__name__
        if isinstance(error, KeyError):
            cause = f"the required key {error} is missing"
        raise ValueError(f"{path}: {cause}; {advice}".removesuffix("; ")) from None


def read_json(path: Path) -> dict[str, object]:
    """Return the content of `path`, including its `format`."""
    content: dict[str, object] = json.loads(path.read_bytes())
    validate_format(content["format"])
    return content


def read_arrays(path: Path) -> dict[str, np.ndarray]:
    """Return the arrays of the NPZ file `path`, including its `format`."""
    with path.open("rb") as file, np.lib.npyio.NpzFile(file) as archive:
        validate_format(archive["format"].item())
        return dict(archive)


def read_history(path: Path) -> dict[str, np.ndarray]:
    """Return the columns of the CSV file `path`, or {} if it is deleted."""
    if not path.exists():
        return {}
    with wrap_read_errors(path):
        header, *rows = csv.reader(path.read_text().splitlines())
        if "return" not in header or not rows:
            raise ValueError("it has no values in a column named 'return'")
        return dict(zip(header, np.array(rows, dtype=float).T, strict=True))


def get_trajectory(arrays: Arrays) -> Trajectory:
    """Return the trajectory in the `arrays` of a DQN run's evaluation.npz."""
    return Trajectory(arrays["time"], arrays["state"], arrays["torque"])


def validate_format(version: object) -> None:
    """Raise ValueError unless this release can read the format `version`."""
    if version not in range(1, FORMAT + 1):
        raise ValueError(f"its format is {version}, and this release reads up to {FORMAT}")


@contextmanager
def lock_directory(directory: Path) -> Iterator[None]:
    """Hold `directory`'s write lock, or raise ValueError. The lock ends with the process."""
    try:
        lock = (directory / ".lock").open("ab")
    except OSError as error:
        raise WriteError(f"cannot write in {directory}: {error.strerror}") from None
    with lock:
        try:
            if sys.platform == "win32":
                import msvcrt

                msvcrt.locking(lock.fileno(), msvcrt.LK_NBLCK, 1)
            else:
                import fcntl

                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except (BlockingIOError, PermissionError):
            raise ValueError(f"{directory} is in use by another run; wait for it to end") from None
        for temporary_path in directory.glob(".draft-*"):  # left by a killed process
            temporary_path.unlink()
        yield

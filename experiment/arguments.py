"""Command-line parsing, with one flag per field of a configuration, and the exit statuses."""

import argparse
import inspect
import json
import re
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import fields
from pathlib import Path
from typing import NoReturn

from experiment.files import WriteError


class Parser(argparse.ArgumentParser):
    """An `ArgumentParser` that reports invalid input in one line."""

    def error(self, message: str) -> NoReturn:
        """Print `message`, and exit with status 2."""
        exit_with_message(2, message)


@contextmanager
def exit_on_error() -> Iterator[None]:
    """Convert an expected exception to a one-line message and its exit status in docs/usage.md."""
    try:
        yield
    except KeyboardInterrupt as interrupt:
        exit_with_message(130, f"stopped; {interrupt}" if str(interrupt) else "stopped")
    except (WriteError, FloatingPointError) as error:
        exit_with_message(1, error)
    except MemoryError as error:
        exit_with_message(2, f"out of memory; reduce width, depth, batch or envs. {error}")
    except (ValueError, OSError) as error:
        exit_with_message(2, error)


def exit_with_message(status: int, message: object) -> NoReturn:
    """Print the command's name and `message` to stderr, and exit with `status`."""
    print(f"{Path(sys.argv[0]).name}: {message}", file=sys.stderr)
    sys.exit(status)


def parse_value(text: str) -> object:
    """Return `text` as a number or a JSON value if possible, and otherwise unchanged."""
    text = text.lower() if text in ("True", "False") else text
    for parse in int, float, json.loads:
        with suppress(ValueError):
            return text if text == "null" else parse(text)
    return text


def parse_grid(sweeps: list[str], options: Mapping[str, object]) -> dict[str, list[object]]:
    """Convert ['gamma=0.9,0.99'] to {'gamma': [0.9, 0.99]}. A name in `options` is an error."""
    grid: dict[str, list[object]] = {}
    for sweep in sweeps:
        name, _, text = sweep.partition("=")
        name = name.replace("-", "_")
        if name in grid or name in options:
            raise ValueError(f"sweep: {name} is given twice")
        values = parse_value(f"[{text}]")  # Try JSON first, because a model contains commas.
        if not isinstance(values, list):
            values = [parse_value(item.strip()) for item in text.split(",")]
        grid[name] = values
    return grid


def add_config_flags(parser: Parser, config_class: type, defaults: Mapping[str, object]) -> None:
    """Add a flag for each field of `config_class`, in one group per class that declares fields.

    The help text is the field's docstring, and its value in `defaults` or the class.
    """
    flag_names = {field.name for field in fields(config_class) if field.compare}
    for cls in reversed(config_class.__mro__[:-1]):
        title = cls.__name__.removesuffix("Options") if "Options" in cls.__name__ else "algorithm"
        group = parser.add_argument_group(title.lower())
        docstrings = read_field_docstrings(cls)
        for name in inspect.get_annotations(cls):
            if name in flag_names:
                default = defaults.get(name, getattr(cls, name, None))
                suffix = f" Default: {default}" if isinstance(default, int | float | str) else ""
                text = (docstrings.get(name, "") + suffix).replace("%", "%%")
                flag = "--" + name.replace("_", "-")
                group.add_argument(flag, type=parse_value, metavar="X", help=text)


def read_field_docstrings(cls: type) -> dict[str, str]:
    """Return {field: the one-line docstring below it} from the source code of `cls`."""
    return dict(re.findall(r'^ +(\w+): .*\n +"""(.*)"""', inspect.getsource(cls), re.MULTILINE))

"""Names of the form "module:Class", by which flags and run directories refer to a class."""

import importlib
import inspect
import sys
from contextlib import suppress
from pathlib import Path


def get_class_name(cls: type) -> str:
    """Return the "module:Class" by which another process can import `cls`."""
    module = get_main_module_name() if cls.__module__ == "__main__" else cls.__module__
    return f"{module}:{cls.__qualname__}"


def import_class(name: str) -> type:
    """Return the class of the `name` "module:Class", or raise ValueError."""
    module_name, _, class_name = name.partition(":")
    if module_name == get_main_module_name():
        module_name = "__main__"
    try:
        return getattr(importlib.import_module(module_name), class_name)
    except (ImportError, AttributeError, TypeError) as error:
        advice = "define it at the top level of a file, and run from that file's directory"
        raise ValueError(f"cannot import {name} ({error}); {advice}") from None


def validate_importable(cls: type) -> None:
    """Raise ValueError unless importing the file of `cls` defines it, so that a run can load."""
    name = get_class_name(cls)
    is_guarded = False  # by `if __name__ == "__main__":`, so that it has an indented definition
    if cls.__module__ == "__main__":
        with suppress(OSError, TypeError):  # A notebook has no source file.
            is_guarded = inspect.getsource(cls)[0].isspace()
    if is_guarded or import_class(name) is not cls:
        raise ValueError(f"cannot import {name}; define it at the top level of a file")


def get_main_module_name() -> str:
    """Return the name by which another process can import the running script."""
    main = sys.modules["__main__"]
    if main.__spec__:
        return main.__spec__.name
    return Path(getattr(main, "__file__", "__main__")).stem

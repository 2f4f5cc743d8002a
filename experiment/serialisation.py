"""A training state as JSON values and arrays, with every attribute of every object in it.

Numbers, strings and arrays encode as themselves, and anything else as a `Node`. Functions, classes
and the standard library's other objects, such as files and loggers, are opaque: they have no stored
content. Restoring therefore updates a newly created state, which supplies them.
"""

import random
import sys
from collections import defaultdict, deque
from enum import Enum
from types import SimpleNamespace
from typing import TypedDict, cast

import numpy as np

from swingup.class_names import get_class_name, import_class


class Node(TypedDict):
    """The encoding of a container, a random number generator or an object."""

    type: str  # "module:Class"
    children: dict[str, object] | None  # None for an opaque object, or a reference cycle


def encode_state(value: object, ancestors: tuple[int, ...] = ()) -> object:
    """Return the encoding of `value`, sharing its arrays. The ids `ancestors` detect cycles."""
    if isinstance(value, np.ndarray | np.generic) and not value.dtype.hasobject:
        return np.asarray(value)
    if isinstance(value, int | float | str | None) and not isinstance(value, Enum):
        return value
    children = None if id(value) in ancestors else get_children(value)
    if children:
        children = {k: encode_state(v, (*ancestors, id(value))) for k, v in children.items()}
    return Node(type=get_class_name(type(value)), children=children)


def restore_state(saved: object, initial: object) -> object:
    """Return the value that `saved` encodes. `initial` is the same part of a new state, or None."""
    if not isinstance(saved, dict):
        return saved[()] if isinstance(saved, np.ndarray) and saved.ndim == 0 else saved
    node = cast(Node, saved)
    if node["children"] is None:
        return initial
    initial_children = get_children(initial) or {}
    children = {}
    for name, child in node["children"].items():
        # Omit an opaque child that `initial` lacks, so that a cached_property computes it again.
        if name in initial_children or not isinstance(child, dict) or child["children"] is not None:
            children[name] = restore_state(child, initial_children.get(name))
    has_same_type = node["type"] == get_class_name(type(initial))
    cls = type(initial) if has_same_type else import_class(node["type"])
    if issubclass(cls, Enum):
        return cls[str(children["name"])]
    if issubclass(cls, tuple):
        return tuple.__new__(cls, children.values())
    # Update mutable objects in place, which preserves shared references to them.
    is_frozen = getattr(getattr(cls, "__dataclass_params__", None), "frozen", False)
    value = initial if has_same_type and not is_frozen else create_instance(cls)
    return set_children(value, children)


def get_children(value: object) -> dict[str, object] | None:
    """Return the items or attributes of `value` by name, or None if it is opaque."""
    if isinstance(value, Enum):
        return {"name": value.name}
    if isinstance(value, np.random.Generator):
        return {"state": value.bit_generator.state}
    if isinstance(value, random.Random | np.random.RandomState):
        return {"state": value.__getstate__()}
    if isinstance(value, dict | list | tuple | deque | set):
        items = value.items() if isinstance(value, dict) else value
        names = getattr(value, "_fields", range(len(value)))  # A named tuple has field names.
        return {str(name): item for name, item in zip(names, items, strict=True)}
    package = type(value).__module__.partition(".")[0]
    if package in sys.stdlib_module_names and not isinstance(value, SimpleNamespace):
        return None
    slots = {name: getattr(value, name, None) for name in getattr(value, "__slots__", ())}
    return getattr(value, "__dict__", slots or None)


def set_children(value: object, children: dict[str, object]) -> object:
    """Write `children`, in the form of `get_children`, into `value`, and return it."""
    if isinstance(value, np.random.Generator):
        value.bit_generator.state = cast(dict[str, object], children["state"])
    elif isinstance(value, random.Random | np.random.RandomState):
        value.__setstate__(children["state"])  # type: ignore[union-attr, arg-type]
    elif isinstance(value, dict | list | deque | set):
        value.clear()
        add_items = value.update if isinstance(value, dict | set) else value.extend
        add_items(dict(children.values()) if isinstance(value, dict) else children.values())  # type: ignore[arg-type]
    else:
        for name, child in children.items():
            object.__setattr__(value, name, child)  # also works on a frozen dataclass
    return value


def create_instance(cls: type[object]) -> object:
    """Return an instance of `cls` for `set_children`, without running a user's constructor."""
    if cls in (deque, defaultdict):  # Their constructor arguments are not stored.
        raise ValueError(f"a task must create each {cls.__name__} in its __init__")
    if cls is np.random.Generator:
        return np.random.default_rng()
    return cls() if cls is np.random.RandomState else cls.__new__(cls)

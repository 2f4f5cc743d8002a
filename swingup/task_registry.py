"""Tasks by name, and the constants that a run stores for its task."""

import json
from typing import cast

import numpy as np

from pendulum_rl import Array
from swingup.class_names import get_class_name, import_class
from swingup.options import Options
from swingup.probes import find_mirror_signs
from swingup.tasks import Effort, Paper, Smooth, SpeedLimitedTask, Task, Uptime

# Tuned constants for `Smooth`, whose own values are for benchmark v1. Each row is a named task.
# v2 penalises torque much more than v1. On the Acrobot, a slower swing-up also scores higher.
TUNED_CONSTANTS = "SPEED_COST", "POWER_COST", "TORQUE_COST", "RAMP_COST", "CATCH_COST", "BLEND"
TUNED_ROWS = {
    "frugal": (0.004, 0.03, 0.09, 0.0011, 0.07, 0.06),  # Pendubot v2
    "unhurried": (0.0075, 0.0167, 0.075, 0.001, 0.042, 0.06),  # Acrobot v2
}

TASKS = dict(uptime=Uptime, effort=Effort, smooth=Smooth, cautious=SpeedLimitedTask, paper=Paper)
for name, row in TUNED_ROWS.items():
    attributes = dict(zip(TUNED_CONSTANTS, row, strict=True), __module__="swingup")
    TASKS[name] = cast(type[Task], type(name.capitalize(), (Smooth,), attributes))


def make_task(config: Options) -> Task:
    """Return an instance of `config.task`, with the constants of `resolve_constants`."""
    return instantiate_task(config, resolve_constants(config))


def instantiate_task(config: Options, constants: dict[str, object]) -> Task:
    """Return an instance of `config.task`, with the JSON values `constants`."""
    task_class = find_task(config.task)
    class_constants = get_class_constants(task_class)
    task = task_class.__new__(task_class)  # Set the constants first, since __init__ may read them.
    for name, value in constants.items():
        if value != class_constants.get(name):
            setattr(task, name, decode_constant(value, getattr(task_class, name, None)))
    task_class.__init__(task, config)
    return task


def find_task(task: object) -> type[Task]:
    """Return the class of `task`: a name in TASKS, a class, or "module:Class"."""
    task_class = task
    if isinstance(task, str):
        task_class = import_class(task) if ":" in task else TASKS.get(task)
    if not isinstance(task_class, type) or not issubclass(task_class, Task):
        raise ValueError(f"task must be a Task subclass or one of {', '.join(TASKS)}, got {task!r}")
    return task_class


def get_task_name(task: str | type) -> str:
    """Return the name under which a run stores `task`."""
    return task if isinstance(task, str) else get_class_name(task)


def resolve_constants(config: Options) -> dict[str, object]:
    """Return the constants of `config.task` as JSON values. A run's stored ones take priority."""
    constants = get_class_constants(find_task(config.task))
    stored = config.task_constants.get(get_task_name(config.task), {})
    constants |= stored
    if "MIRROR_SIGNS" in constants and "MIRROR_SIGNS" not in stored:
        constants["MIRROR_SIGNS"] = find_mirror_signs(instantiate_task(config, constants))
    return constants


def get_class_constants(task_class: type) -> dict[str, object]:
    """Return the numeric upper-case attributes of `task_class` as JSON values."""
    attributes = {name: getattr(task_class, name) for name in dir(task_class) if name.isupper()}
    constants = {name: value for name, value in attributes.items() if is_numeric(value)}
    text = json.dumps(constants, default=lambda array: array.tolist())
    return json.loads(text, parse_constant=str)  # JSON has no infinity, so it becomes a string.


def is_numeric(value: object) -> bool:
    """Return whether `value` is a real number, or an array, tuple or list of them."""
    if isinstance(value, tuple | list):
        return all(map(is_numeric, value))
    if isinstance(value, np.ndarray | np.generic):
        return value.dtype.kind in "biuf"
    return isinstance(value, int | float)


def decode_constant(value: object, class_value: object = None) -> object:
    """Convert a JSON `value` back to a number, or to a sequence of the type of `class_value`."""
    if isinstance(value, list):
        items = [decode_constant(item) for item in value]
        if isinstance(class_value, np.ndarray):
            return np.array(items)
        return items if isinstance(class_value, list) else tuple(items)
    return float(value) if isinstance(value, str) else value


def observe(config: Options, state: Array, torque: Array) -> Array:
    """Map (n, 4) states and (n,) torques in Nm to the (n, inputs) of `config`'s network."""
    return make_task(config).observe(state, torque)


def action_levels(config: Options) -> Array:
    """Return the (actions,) levels of the outputs of `config`'s network, from -1 to 1."""
    return make_task(config).ACTIONS

"""The double pendulum's swing-up as a learning problem for `dqn.learn`.

Read tasks.py, environment.py, training.py and controller.py, in that order.
"""

from importlib import import_module

from swingup.config import Config
from swingup.environment import SwingUpVectorEnv
from swingup.task_registry import TASKS, action_levels, make_task, observe
from swingup.tasks import Effort, Paper, Smooth, SpeedLimitedTask, Step, Task, Uptime
from swingup.training import train

# The classes of these task names, for a user's subclass
Frugal, Unhurried, Cautious = TASKS["frugal"], TASKS["unhurried"], TASKS["cautious"]


def __getattr__(name: str) -> object:
    """Import `make_gymnasium_env(config)` on first use, because Gymnasium is optional."""
    if name == "make_gymnasium_env":
        return import_module("swingup.gymnasium_env").SwingUpEnv
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

"""The entry points of the training commands. Importing this module does not import NumPy."""

import runpy
import sys
from importlib.util import module_from_spec, spec_from_file_location


def run_dqn() -> None:
    """Run the installed command `pendulum-dqn`, as `python dqn.py`."""
    runpy.run_module("dqn", run_name="__main__")


def run_actor_critic() -> None:
    """Run the installed command `pendulum-actor-critic`, as `python actor_critic.py`."""
    runpy.run_module("actor_critic", run_name="__main__")


def run_script(program: str, path: str) -> None:
    """Run the command of `program` with the code at `path`, which may be a user's edited copy."""
    if (spec := spec_from_file_location(program, path)) and spec.loader:
        sys.modules[program] = module_from_spec(spec)
        spec.loader.exec_module(sys.modules[program])
    from experiment.commands import run_train_command

    run_train_command(program)

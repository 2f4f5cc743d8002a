"""Runs and sweeps that are stored in directories: `experiment.run(dqn, dqn.Config(), "runs/mine")`.

runs.py has `run` and `resume`, and sweeps.py has `sweep`, `resume_sweep` and `summary`.
"""

from importlib import import_module


def __getattr__(name: str) -> object:
    """Import the documented functions on first use, so that console.py runs before NumPy loads."""
    if name in ("run", "resume"):
        return getattr(import_module("experiment.runs"), name)
    if name in ("sweep", "resume_sweep", "summary"):
        return getattr(import_module("experiment.sweeps"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

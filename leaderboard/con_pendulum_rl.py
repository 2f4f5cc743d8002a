"""An entry for RealAIGym's own harness, on any of its leaderboards.

Install pendulum-rl, and copy this file and readmes/ into a leaderboard directory. It loads the run
directory of `dqn.py` in the environment variable PENDULUM_RL_RUN, or else `pendulum_rl_run` beside
this file. Train that run for the same robot and benchmark.
"""

import os
from collections.abc import Sequence
from contextlib import suppress
from importlib import import_module
from pathlib import Path

import numpy as np
from double_pendulum.controller.abstract_controller import AbstractController

import dqn
from pendulum_rl import CONTROL_PERIOD

RUN_DIRECTORY = Path(os.getenv("PENDULUM_RL_RUN", Path(__file__).with_name("pendulum_rl_run")))
NAME = Path(__file__).stem.removeprefix("con_")


class DQNController(AbstractController):
    """The controller of the run in `run_directory`, with the harness's interface."""

    def __init__(self, run_directory: Path) -> None:
        self.agent = dqn.load(run_directory)  # type: ignore[operator]
        super().__init__()

    def init_(self) -> None:
        self.agent.reset(1)

    def reset_(self) -> None:
        self.agent.reset(1)

    def get_control_output_(self, x: np.ndarray, t: float | None = None) -> np.ndarray:
        """Map the (4,) state `x` at `t` s to (2,) torques in Nm. Without `t`, steps are 2 ms."""
        torque = self.agent(np.reshape(x, (1, 4)), t or 0.0)
        return self.agent.nominal_model.on_both_joints(torque, 1)[0]

    def set_friction_compensation(
        self, damping: Sequence[float] = (0.0, 0.0), coulomb_fric: Sequence[float] = (0.0, 0.0)
    ) -> None:
        """Enable the harness's compensation only if the run's own model has no friction."""
        if self.agent.nominal_model.has_friction:
            damping = coulomb_fric = (0.0, 0.0)
        super().set_friction_compensation(damping=list(damping), coulomb_fric=list(coulomb_fric))


if not RUN_DIRECTORY.is_dir():
    raise FileNotFoundError(f"{RUN_DIRECTORY} is not a run directory; set PENDULUM_RL_RUN to one")

controller = DQNController(RUN_DIRECTORY)
robot = controller.agent.config.robot  # The hardware script reads `robot` and `dt`.
dt = CONTROL_PERIOD

with suppress(ModuleNotFoundError):  # A directory for the hardware has no simulation parameters.
    if (expected := import_module("sim_parameters").robot) != robot:
        raise ValueError(f"{RUN_DIRECTORY} has robot={robot}, but this leaderboard has {expected}")

leaderboard_config = {
    "csv_path": f"{NAME}/sim_swingup.csv",
    "name": NAME,
    "simple_name": "DQN + LQR",
    "short_description": "DQN swing-up with an LQR hand-over and a state observer.",
    "readme_path": "readmes/pendulum_rl.md",
    "username": "pendulum-rl",
}

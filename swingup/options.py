"""The options of a swing-up run. config.py has their values for each leaderboard."""

from dataclasses import dataclass, field
from typing import Annotated

from dqn import Count, Hyperparameters, Positive
from pendulum_rl import ROBOTS, DoublePendulum
from realaigym.leaderboards import SIMULATED_BENCHMARKS, Leaderboard

NonNegative = Annotated[float, 0, 1e9]


@dataclass(kw_only=True)
class LeaderboardOptions:
    """The leaderboard, and the robot that is trained under its rules."""

    preset: str
    """Set of default values: "default" is tuned per leaderboard, and "paper" is the paper's."""
    robot: Annotated[str, ROBOTS]
    """Robot: "pendubot", whose motor drives joint 1, or "acrobot", whose motor drives joint 2."""
    benchmark: Annotated[str, SIMULATED_BENCHMARKS]
    """Version of RealAIGym's rules: "v1", "v2", "v3" or "v2-hardware"."""
    model: DoublePendulum
    """Changes to the robot in SI units: JSON such as '{"m2": 0.7}', or a JSON or YAML file."""


@dataclass(kw_only=True)
class TaskOptions:
    """The training environment."""

    task: str | type
    """Name of a built-in task, or module:Class for a subclass of swingup.Task."""
    envs: Count
    """Number of robots simulated in parallel."""
    dt: Annotated[float, 1e-4, 1]
    """Duration of a training step, in s."""
    torque_limit: Positive
    """Maximum torque during the swing-up, in Nm."""
    ramp: Positive
    """Rate of torque change of the largest action, in Nm/s, if the task's actions are rates."""
    randomise: Annotated[float, 0, 2]
    """Amount of domain randomisation; at 1, masses and inertias vary by up to 20%."""
    # {task name: its constants}, as stored by a run. This field is not a flag.
    task_constants: dict[str, dict[str, object]] = field(default_factory=dict, compare=False)


@dataclass(kw_only=True)
class ControllerOptions:
    """The trained controller."""

    temperature: NonNegative
    """Temperature of the softmax over action values; 0 selects the greedy action."""
    q_angle: Annotated[float, 1e-9, 1e9]
    """LQR cost weight on both angle errors."""
    q_speed: NonNegative
    """LQR cost weight on both speeds."""
    r: Annotated[float, 1e-12, 1e12]
    """LQR cost weight on the torque."""
    catch_share: Annotated[float, 0.1, 1]
    """Fraction of the states at the hand-over threshold from which the LQR must converge."""
    take_over: Positive
    """Cost-to-go e'Se below which control switches to the LQR; estimated from --catch-share."""
    observer: bool
    """Whether to filter the measurements and compensate for their delay."""


@dataclass
class Options(Hyperparameters, ControllerOptions, TaskOptions, LeaderboardOptions):
    """All options of `python dqn.py`."""

    # The values that `dataclasses.replace` or a stored run starts from. This is not a flag.
    origin: dict[str, object] = field(default_factory=dict, compare=False, repr=False)

    @property
    def leaderboard(self) -> Leaderboard:
        """The leaderboard of `robot` and `benchmark`, with `model`."""
        return Leaderboard(self.robot, self.benchmark, self.model)

"""RealAIGym's leaderboards: the robot, the rules and the records of each."""

import math
from collections.abc import Callable, Mapping
from typing import NamedTuple

from dqn import validate_choice
from pendulum_rl import MODELS, ROBOTS, DoublePendulum
from realaigym.models import resolve_model


class Rules(NamedTuple):
    """One version of the benchmark. The score is 1 - sum(weight * penalty(criterion / scale))."""

    criteria: dict[str, tuple[float, float]]  # name: (weight, scale)
    penalty: Callable[[float], float]
    duration: float = 10.0  # s, of an episode
    has_resets: bool = False  # The arm is moved to random angles during an episode.
    has_hardware_sensors: bool = False  # Scored episodes have the real robot's sensor faults.
    hardware_model: str = ""  # If set, the rules score only logs of this benchmark's real robot.

    # The robustness suite
    has_pushes: bool = True
    goal_tolerance: tuple[float, float] = (0.35, 1.0)  # rad and rad/s
    succeeds_at_any_step: bool = False  # If False, the last step must be within the tolerance.

    def compute_score(self, values: Mapping[str, float]) -> float:
        """Return the score for the `values` of the criteria."""
        loss = 0.0
        for name, (weight, scale) in self.criteria.items():
            loss += weight * self.penalty(values[name] / scale)
        return 1 - loss


def create_v2_rules(**scales: float) -> Rules:
    """Return rules with v2's form: equal weights, a tanh penalty, and the criteria's `scales`."""
    criteria = {name: (1 / len(scales), scale) for name, scale in scales.items()}
    return Rules(criteria, penalty=lambda x: math.tanh(math.pi * x))


RULES = {
    "v1": Rules(
        criteria={
            "swingup_time": (0.2, 10.0),
            "max_torque": (0.1, 6.0),
            "energy": (0.1, 100.0),
            "integrated_torque": (0.1, 60.0),
            "torque_cost": (0.1, 360.0),
            "torque_smoothness": (0.2, 12.0),
            "velocity_cost": (0.2, 1000.0),
        },
        penalty=lambda x: x,
        has_pushes=False,
        goal_tolerance=(0.1, 0.5),
        succeeds_at_any_step=True,
    ),
    "v2": create_v2_rules(
        swingup_time=20, energy=60, torque_cost=20, torque_smoothness=0.1, velocity_cost=400
    ),
    "v3": Rules({"uptime": (1.0, 60.0)}, penalty=lambda x: 1 - x, duration=60.0, has_resets=True),
    "v2-hardware": create_v2_rules(
        swingup_time=20, energy=60, torque_cost=100, torque_smoothness=4, velocity_cost=400
    )._replace(has_hardware_sensors=True),
}
SIMULATED_BENCHMARKS = tuple(RULES)
RULES["v3-hardware"] = RULES["v3"]._replace(hardware_model="v2-hardware")

RECORDS = {  # the best values of each official simulation leaderboard, often of different entries
    ("pendubot", "v1"): {"score": 0.891, "robustness": 0.950},
    ("pendubot", "v2"): {"score": 0.682, "robustness": 0.913},
    ("pendubot", "v3"): {"score": 0.799},
    ("acrobot", "v1"): {"score": 0.869, "robustness": 0.861},
    ("acrobot", "v2"): {"score": 0.655, "robustness": 0.751},
    ("acrobot", "v3"): {"score": 0.658},
}


class Scale(NamedTuple):
    """The ratios of a robot's time scale and gravity torque to those of the official robot."""

    time: float = 1.0
    torque: float = 1.0


class Leaderboard(NamedTuple):
    """A leaderboard, and the model that is simulated under its rules."""

    robot: str
    benchmark: str
    model: DoublePendulum

    @property
    def rules(self) -> Rules:
        """The rules of `benchmark`."""
        return RULES[self.benchmark]

    @property
    def official_model(self) -> DoublePendulum:
        """The model that the official leaderboard uses."""
        return MODELS[self.robot, self.rules.hardware_model or self.benchmark]

    @property
    def is_official(self) -> bool:
        """Whether `model` is the official one, so that published records are comparable."""
        return self.model == self.official_model

    @property
    def scale(self) -> Scale:
        """The scale of `model` relative to the official one."""
        time = self.model.time_scale / self.official_model.time_scale
        return Scale(time, torque=self.model.top_energy / self.official_model.top_energy)


def get_leaderboard(robot: object, benchmark: object, model: object = None) -> Leaderboard:
    """Return the leaderboard of these names. `model` is as in `resolve_model`."""
    robot = validate_choice("robot", robot, ROBOTS)
    benchmark = validate_choice("benchmark", benchmark, RULES)
    official_model = MODELS[robot, RULES[benchmark].hardware_model or benchmark]
    return Leaderboard(robot, benchmark, resolve_model(official_model, model))

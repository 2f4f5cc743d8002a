"""The values of a swing-up's options:  leaderboard's values | preset | flags."""

import copy
import math
from collections.abc import Mapping
from functools import cache
from typing import cast

import numpy as np

import lqr
from dqn import validate_choice, validate_option_names, validate_update_schedule
from pendulum_rl import MODELS, DoublePendulum
from realaigym.leaderboards import SIMULATED_BENCHMARKS, Leaderboard, get_leaderboard
from realaigym.scoring import BALANCE_DURATION
from swingup.options import Options
from swingup.probes import probe_task
from swingup.task_registry import make_task

MAX_BUFFER_SIZE = 4e9  # bytes
TAKE_OVER_INPUTS = {"catch_share", "q_angle", "q_speed", "r", "model"}

# One column per leaderboard, in the order of MODELS. The LQR's weights are in lqr.DEFAULTS.
# fmt: off
LEADERBOARD_VALUES: dict[str, tuple[object, ...]] = {
    #                    Pendubot                            Acrobot
    #                    v1       v2       v3       hardware v1       v2       v3       hardware
    "envs":             (128,     128,     128,     128,     128,     64,      128,     128),
    "dt":               (0.04,    0.03,    0.02,    0.03,    0.03,    0.03,    0.02,    0.03),
    "torque_limit":     (2.5,     3.0,     6.0,     4.5,     2.0,     2.2,     6.0,     4.0),
    "ramp":             (60.0,    25.0,    60.0,    70.0,    40.0,    15.0,    60.0,    60.0),
    "randomise":        (0.25,    0.3,     0.0,     0.35,    0.45,    0.2,     0.0,     0.35),
    "gamma":            (0.987,   0.997,   0.96,    0.98,    0.99,    0.9975,  0.975,   0.985),
    "epochs":           (10,      40,      10,      10,      10,      90,      10,      10),
    "epoch_steps":      (1200,    1200,    5000,    3500,    3000,    1000,    5000,    3500),
    "buffer":           (300_000, 300_000, 300_000, 300_000, 300_000, 300_000, 300_000, 300_000),
    "initial_samples":  (2500,    2500,    2500,    2500,    2500,    2500,    2500,    2500),
    "batch":            (256,     256,     384,     256,     256,     256,     384,     256),
    "target_every":     (10,      15,      30,      30,      15,      15,      30,      30),
    "epsilon_end":      (0.2,     0.1,     0.3,     0.1,     0.2,     0.1,     0.3,     0.1),
    "epsilon_steps":    (1500,    3000,    3000,    3000,    3000,    3000,    3000,    3000),
    "learning_rate":    (0.003,   0.002,   0.002,   0.002,   0.002,   0.0015,  0.002,   0.002),
    "final_rate":       (0.0,     0.0,     0.0,     0.0,     0.0,     0.0,     0.0,     0.0),
    "width":            (80,      96,      64,      96,      80,      96,      64,      96),
    "depth":            (3,       3,       4,       3,       3,       3,       4,       3),
    "temperature":      (0.003,   0.003,   0.0,     0.003,   0.003,   0.0005,  0.0,     0.003),
    "catch_share":      (0.75,    0.88,    0.85,    0.9,     0.6,     0.6,     0.95,    0.9),
    "observer":         (True,    True,    True,    True,    True,    True,    True,    True),
    "task":             ("smooth", "frugal", "uptime", "cautious",
                         "smooth", "unhurried", "uptime", "cautious"),
}
PRESETS: dict[str, dict[str, object]] = {
    "default": {},
    "paper": dict(
        # The paper's Table 1, but with the buffer capacity of the authors' code
        gamma=0.85, epochs=200, epoch_steps=25_000, initial_samples=2000, buffer=200_000,
        target_every=100, epsilon_end=0.01, epsilon_steps=25_000, batch=64, learning_rate=1e-5,
        width=256, depth=2,
        # The authors' task and LQR
        task="paper", dt=0.01, torque_limit=5.0, q_angle=1.92, q_speed=0.3, r=0.82,
        catch_share=0.95,
        # This project's additions, disabled
        envs=1, final_rate=1.0, randomise=0.0, temperature=0.0, observer=False),
}
# fmt: on
# Pendubot v1's short training is tuned to the official model. Other models need more steps.
CUSTOM_MODEL_EPOCH_STEPS = {("pendubot", "v1"): 3000}


class Config(Options):
    """Validated options, as keyword arguments. `resolve_config` supplies the omitted ones."""

    def __init__(self, **flags: object) -> None:
        validate_option_names(Options, flags)
        origin = cast(dict[str, object], flags.pop("origin", {}))
        # The default take_over is a placeholder. It is estimated below, from validated options.
        super().__init__(**{"take_over": 1.0} | resolve_config(flags))  # type: ignore[arg-type]
        changed = {name for name in flags if name not in origin or flags[name] != origin[name]}
        is_take_over_fixed = "take_over" in changed or origin.get("is_take_over_fixed", False)
        if origin and "preset" in changed:
            raise ValueError("replace cannot change preset; create a new Config")
        if is_take_over_fixed and "catch_share" in changed:
            raise ValueError("catch_share would have no effect, because take_over is given")
        if not is_take_over_fixed and (not origin or changed & TAKE_OVER_INPUTS):
            validate_motor(self.leaderboard)
            weights = dict(q_angle=self.q_angle, q_speed=self.q_speed, r=self.r)
            self.take_over = estimate_take_over(self.model, self.catch_share, **weights)
        if changed or not origin:  # A stored run is exempt, so that old runs keep opening.
            validate_training(self, changed)
        self.origin = vars(self) | {"is_take_over_fixed": is_take_over_fixed}


def validate_training(config: Options, changed: set[str]) -> None:
    """Raise ValueError if `config` cannot train, or its task ignores a `changed` option."""
    validate_update_schedule(config, config.envs)
    if config.torque_limit > config.model.max_torque:
        raise ValueError(f"torque_limit exceeds the motor's {config.model.max_torque:g} Nm")
    # A transition has s, s_next, a, r and discount, in 4-byte numbers.
    size = config.buffer * 4 * (2 * make_task(config).count_inputs() + 3)
    if size > MAX_BUFFER_SIZE:
        raise ValueError(f"buffer={config.buffer} needs {size:.3g} bytes, over {MAX_BUFFER_SIZE:g}")
    for name in sorted(changed & {"ramp", "randomise"}):  # Only a task's methods read these.
        other = copy.copy(config)
        setattr(other, name, getattr(config, name) / 1000 + 1e-3)
        outputs, other_outputs = (probe_task(make_task(c)) for c in (config, other))
        if all(np.array_equal(outputs[key], other_outputs[key]) for key in outputs):
            raise ValueError(f"{name} would have no effect, because the task does not read it")


def resolve_config(flags: Mapping[str, object]) -> dict[str, object]:
    """Return the leaderboard's values, overridden by the preset's and then by `flags`."""
    flags = {"preset": "default", "robot": "pendubot", "benchmark": "v1", **flags}
    preset = validate_choice("preset", flags["preset"], PRESETS)
    benchmark = validate_choice("benchmark", flags["benchmark"], SIMULATED_BENCHMARKS)
    leaderboard = get_leaderboard(flags["robot"], benchmark, flags.get("model"))
    values = get_leaderboard_values(leaderboard)
    return values | PRESETS[preset] | flags | {"model": leaderboard.model}


def get_leaderboard_values(leaderboard: Leaderboard) -> dict[str, object]:
    """Return the values of `leaderboard`, with times and torques scaled to its model."""
    key = leaderboard.robot, leaderboard.benchmark
    column = list(MODELS).index(key)
    values = {name: row[column] for name, row in LEADERBOARD_VALUES.items()}
    values |= lqr.DEFAULTS[key]
    if not leaderboard.is_official:
        (time, torque), max_torque = leaderboard.scale, leaderboard.model.max_torque
        numbers = cast(dict[str, float], values)
        numbers["dt"] *= time
        numbers["torque_limit"] = min(numbers["torque_limit"] * torque, max_torque)
        numbers["ramp"] *= torque / time
        numbers["q_speed"] *= time**2
        numbers["r"] /= torque**2
        values["epoch_steps"] = CUSTOM_MODEL_EPOCH_STEPS.get(key, values["epoch_steps"])
    return values


@cache  # A sweep creates many configurations with the same LQR.
def estimate_take_over(model: DoublePendulum, success_rate: float, **weights: float) -> float:
    """Return the level of e'Se from which the LQR of `weights` converges with `success_rate`."""
    regulator = lqr.Regulator(model, **weights, take_over=1)
    return regulator.estimate_region_of_attraction(success_rate)


def validate_motor(leaderboard: Leaderboard) -> None:
    """Raise ValueError if the motor is too weak to swing up within `leaderboard`'s duration.

    A torque u adds the energy 2 u a in a swing of amplitude a. Reaching the top therefore takes
    about top_energy / u swings, and each lasts at least pi * time_scale.
    """
    model = leaderboard.model
    friction = math.pi / 2 * float((model.cf1, model.cf2)[model.joint])
    duration = leaderboard.rules.duration - BALANCE_DURATION
    required_torque = friction + math.pi * model.time_scale * model.top_energy / duration
    if model.max_torque < required_torque:
        requirement = f"a swing-up within {duration:g} s needs about {required_torque:.2g} Nm"
        raise ValueError(f"tl{model.joint + 1}={model.max_torque:g} is too low: {requirement}")

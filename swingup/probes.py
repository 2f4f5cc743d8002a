"""Evaluate a task on fixed inputs, to identify its code and to test its symmetry.

The probe steps use no random number generator, so they are the same in every version of NumPy.
"""

import math
from dataclasses import astuple

import numpy as np

from pendulum_rl import GOAL, Array
from swingup.tasks import Step, Task

PROBE_COUNT = 128


def create_probe_values(*shape: int) -> Array:
    """Return an array of `shape` with fixed, irregular values in [-1, 1]."""
    return np.sin(np.arange(1.0, 1 + np.prod(shape)) ** 2 % 997).reshape(shape)


def create_probe_step(task: Task) -> Step:
    """Return steps at distances from the goal that range from balanced to any angle and speed."""
    n = task.config.envs * math.ceil(PROBE_COUNT / task.config.envs)
    values = create_probe_values(n, 6)
    max_speed = min(task.SPEED_LIMIT, 100) / task.scale.time
    distance = np.minimum(np.geomspace(1e-3, 1e3, n), 1)[:, None]
    state = GOAL + distance * values[:, :4] * (np.pi, np.pi, max_speed, max_speed)
    torque = values[:, 4] * task.config.torque_limit
    ramp = values[:, 5] * task.config.torque_limit / task.config.dt
    next_state = state + task.config.dt * np.hstack([state[:, 2:], values[:, 4:]])
    return Step(state, torque, ramp, next_state)


def probe_task(task: Task, is_training: bool = True, sign: float = 1.0) -> dict[str, Array]:
    """Return the outputs of the methods of a new `task` that training, or only control, calls.

    A `sign` of -1 mirrors the inputs. The methods of control come first, so that their outputs do
    not depend on `is_training`. The calls have a training's batch size, because a method may use
    attributes that an earlier one sets, with one value per environment.
    """
    step = Step(*(sign * column for column in create_probe_step(task)))
    n, rng = task.config.envs, np.random.default_rng(0)
    batches = [Step(*(x[i : i + n] for x in step)) for i in range(0, len(step.state), n)]
    outputs = {"observe": np.vstack([task.observe(b.state, b.torque) for b in batches])}
    levels, dt = sign * create_probe_values(n), task.config.dt
    outputs["actuate"] = np.hstack([task.actuate(b.torque, levels, dt) for b in batches])
    if is_training:
        outputs["robots"] = np.hstack(astuple(task.robots(rng, n)))
        outputs["starts"] = np.vstack([task.starts(rng, n) for _ in batches])
        outputs["outcome"] = np.hstack([task.outcome(batch) for batch in batches])
    return outputs


def find_mirror_signs(task: Task) -> list[float]:
    """Return the sign by which mirroring changes each input, or [] if `task` is not symmetric."""
    original, mirrored = probe_task(task), probe_task(task, sign=-1.0)
    signs = np.where((original["observe"] * mirrored["observe"]).sum(axis=0) < 0, -1.0, 1.0)
    pairs = [
        (original["observe"] * signs, mirrored["observe"]),
        (-original["actuate"], mirrored["actuate"]),
        (original["outcome"], mirrored["outcome"]),
        (-task.ACTIONS[::-1], task.ACTIONS),
    ]
    is_symmetric = all(np.allclose(*pair, rtol=1e-6, atol=1e-9) for pair in pairs)
    return signs.tolist() if is_symmetric and signs.min() < 0 else []

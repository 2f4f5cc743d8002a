"""Checksums of the code that a run depends on, from its outputs on fixed inputs.

A policy needs only some of the functions, and `is_training` adds those that its training needs.
"""

import math
from dataclasses import replace
from pathlib import Path
from typing import cast

import numpy as np

import actor_critic
import dqn
import swingup
from dqn import Array
from experiment.algorithms import Config
from experiment.files import read_json
from pendulum_rl import Pendulum
from swingup.probes import PROBE_COUNT, create_probe_values, probe_task

Checksums = dict[str, list[float]]  # function: [a weighted mean of its outputs, their magnitude]


def create_checksums(config: Config) -> Checksums:
    """Return the checksums of `config`'s code. Omit those of functions with unseeded noise."""
    first, second = (compute_checksums(config, is_training=True) for _ in range(2))
    return {name: first[name] for name in first if first[name] == second[name]}


def validate_code(config: Config, directory: Path, is_training: bool) -> None:
    """Raise ValueError if a function does not give its checksum in `directory`'s config.json."""
    stored = cast(Checksums, read_json(directory / "config.json").get("checksums", {}))
    changed = list(stored)
    for _ in range(10):  # A function with rare unseeded noise needs several attempts.
        current = compute_checksums(config, is_training) if changed else {}
        changed = [n for n in changed if n in current and not is_close(current[n], stored[n])]
    if changed:
        advice = "revert it (a sweep's workers do not execute a `__main__` block)"
        raise ValueError(f"`{changed[0]}` has changed since {directory} was created; {advice}")


def is_close(checksum: list[float], stored: list[float]) -> bool:
    """Return whether two checksums agree within the rounding of float32 on another processor."""
    return math.isclose(checksum[0], stored[0], abs_tol=1e-6 * stored[1])


def compute_checksums(config: Config, is_training: bool) -> Checksums:
    """Return the checksums of the functions of `config`'s policy, and of its training if set."""
    if isinstance(config, swingup.Config):
        outputs = probe_dqn(config, is_training)
    else:
        outputs = probe_agent(config, is_training)
    checksums = {}
    for name, output in outputs.items():
        values = np.nan_to_num(np.ravel(output).astype(float), posinf=1.0, neginf=-1.0)
        weights = 1 + create_probe_values(values.size)
        checksums[name] = [float(np.mean(weights * values)), float(np.mean(abs(values)))]
    return checksums


def probe_dqn(config: swingup.Config, is_training: bool) -> dict[str, Array]:
    """Return the outputs of `config`'s task, and of the functions of DQN that users edit."""
    task = swingup.make_task(config)
    s = create_probe_values(PROBE_COUNT, task.count_inputs())
    Q = task.network([s.shape[1], *[8] * config.depth, len(task.ACTIONS)], np.random.default_rng(0))
    Q.theta[:] = create_probe_values(Q.theta.size)
    outputs = {"network": Q(s)} | probe_task(task, is_training)
    if is_training:
        r = 3 * create_probe_values(len(s))
        batch = dqn.Batch(s, np.arange(len(s)) % len(task.ACTIONS), r, abs(r) / 3, s[::-1])
        outputs["td_target"] = dqn.td_target(Q, replace(Q, theta=-Q.theta), batch, config.gamma)
        gradient, _, _ = dqn.compute_loss_gradient(Q, batch, r, dqn.compute_squared_loss)
        outputs["compute_loss_gradient"] = gradient
    return outputs


def probe_agent(config: actor_critic.Config, is_training: bool) -> dict[str, Array]:
    """Return the outputs of `config`'s features, and of the simulator."""
    values = create_probe_values(32, 3)
    state, torque = values[:, :2] * (np.pi, 9), 3 * values[:, 2]
    agent = actor_critic.create_training_state(config).agent
    outputs = {"features": np.vstack(agent.features(Pendulum.observe(state)))}
    if is_training:
        outputs["Pendulum.step"] = np.column_stack(Pendulum.step(state, torque))
    return outputs

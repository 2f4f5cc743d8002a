"""A swing-up task as an environment for `dqn.learn`."""

import math

import numpy as np

from pendulum_rl import Array, saturate
from realaigym.models import smooth_friction
from swingup.tasks import Step, Task


class SwingUpVectorEnv:
    """A `dqn.Environment` with `config.envs` parallel episodes of `task`, each on its own model."""

    def __init__(self, task: Task, rng: np.random.Generator) -> None:
        config = task.config
        n = config.envs
        self.task = task
        self.rng = rng
        self.actions = len(task.ACTIONS)
        self.models = smooth_friction(task.robots(rng, n), config.dt)
        self.state = task.starts(rng, n)
        self.torque = config.torque_limit * rng.uniform(-1, 1, n)
        self.episode_step = np.arange(n) * task.HORIZON // n  # staggers the truncations
        self.observation = task.observe(self.state, self.torque)
        self.reward_sum = 0.0  # This and episode_count are reset by `pop_mean_return`.
        self.episode_count = 0

    def step(self, actions: Array) -> tuple[Array, Array, Array]:
        """Apply (n,) action indices. Return s' (n, inputs), the rewards (n,) and discounts (n,)."""
        task = self.task
        dt = task.config.dt
        levels = task.ACTIONS[actions]
        mean_torque = task.actuate(self.torque, levels, dt / 2)  # the midpoint of a linear ramp
        next_torque = task.actuate(self.torque, levels, dt)
        next_state = self.models.step(self.state, mean_torque, dt)
        next_state[:, 2:] = saturate(next_state[:, 2:], task.SPEED_LIMIT / task.scale.time)
        ramp = (next_torque - self.torque) / dt
        reward, discount = task.outcome(Step(self.state, mean_torque, ramp, next_state))
        validate_value_bounds(task, reward, discount)
        next_observation = task.observe(next_state, next_torque)

        self.state = next_state
        self.torque = next_torque
        self.observation = next_observation.copy()
        self.episode_step += 1
        self.reward_sum += float(reward.sum())
        has_ended = (discount == 0) | (self.episode_step >= task.HORIZON)
        if has_ended.any():
            self.reset_episodes(np.flatnonzero(has_ended))
        return next_observation, reward, discount

    def reset_episodes(self, rows: Array) -> None:
        """Start new episodes at the indices `rows`."""
        self.state[rows] = self.task.starts(self.rng, rows.size)
        self.torque[rows] = self.task.config.torque_limit * self.rng.uniform(-1, 1, rows.size)
        self.episode_step[rows] = 0
        self.observation[rows] = self.task.observe(self.state[rows], self.torque[rows])
        self.episode_count += rows.size

    def pop_mean_return(self) -> float:
        """Return the reward per completed episode since the previous call."""
        mean_return = self.reward_sum / max(self.episode_count, 1)
        self.reward_sum = 0.0
        self.episode_count = 0
        return mean_return


def validate_value_bounds(task: Task, reward: Array, discount: Array) -> None:
    """Raise ValueError if the (n,) `reward` and `discount` can give a target outside task.VALUES.

    Targets are clipped to that range, which would then change the task.
    """
    for bound, direction in zip(task.VALUES, (-1, 1), strict=True):
        if math.isfinite(bound):
            excess = direction * (reward + task.config.gamma * bound * discount - bound)
            if excess.max() > 1e-6:
                cause = f"with a reward of {reward[excess.argmax()]:.3g}, Q can exceed the bounds"
                raise ValueError(f"widen {type(task).__name__}.VALUES = {task.VALUES}: {cause}")

"""A swing-up task as a Gymnasium environment, for other libraries. It needs `gymnasium`."""

import copy

import gymnasium
import numpy as np
from gymnasium.envs.registration import EnvSpec

from dqn import Array
from swingup.environment import SwingUpVectorEnv
from swingup.options import Options
from swingup.task_registry import make_task


class SwingUpEnv(gymnasium.Env[Array, np.int64]):
    """One robot with the task of `config`. Each episode has a new random model and initial state.

    Gymnasium has no discount per step, so a step terminates with the probability 1 - discount.
    That leaves expected returns unchanged. `info["discount"]` has the exact value.
    """

    def __init__(self, config: Options) -> None:
        self.spec = EnvSpec("SwingUp-v0", f"{__name__}:SwingUpEnv", kwargs={"config": config})
        config = copy.copy(config)
        config.envs = 1
        self.task = make_task(config)
        limit = np.finfo(np.float32).max  # A task does not declare the bounds of its inputs.
        self.observation_space = gymnasium.spaces.Box(-limit, limit, (self.task.count_inputs(),))
        self.action_space = gymnasium.spaces.Discrete(len(self.task.ACTIONS))

    def reset(
        self, *, seed: int | None = None, options: dict[str, object] | None = None
    ) -> tuple[Array, dict[str, object]]:
        """Start an episode, and return its (inputs,) observation and an info."""
        super().reset(seed=seed)
        self.episode = SwingUpVectorEnv(self.task, self.np_random)
        return self.episode.observation[0].astype(np.float32), {}

    def step(self, action: np.int64) -> tuple[Array, float, bool, bool, dict[str, object]]:
        """Apply the index `action`. Return s', the reward, terminated, truncated and an info."""
        if not self.action_space.contains(action):
            raise ValueError(f"action must be in {self.action_space}, got {action!r}")
        truncated = bool(self.episode.episode_step[0] + 1 == self.task.HORIZON)
        s_next, reward, discount = self.episode.step(np.array([action]))
        terminated = bool(self.np_random.random() >= discount[0])
        info: dict[str, object] = {"discount": float(discount[0])}
        return s_next[0].astype(np.float32), float(reward[0]), terminated, truncated, info

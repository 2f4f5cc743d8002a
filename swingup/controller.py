"""The trained controller: measurements -> monitor -> observer -> Q-network or LQR -> torque."""

from collections.abc import Callable, Mapping
from typing import cast

import numpy as np

import lqr
from dqn import MLP
from pendulum_rl import CONTROL_PERIOD, Array, saturate
from swingup.networks import MLPWithHead
from swingup.observer import Observer
from swingup.options import Options
from swingup.sensors import Clock, SensorMonitor
from swingup.task_registry import make_task
from swingup.tasks import Task

QFunction = Callable[[Array], Array]  # (n, inputs) observations -> (n, actions) values


class DQNController:
    """The result of `dqn.train`. Its torque is finite and within the motor limit for any input."""

    def __init__(self, task: Task, Q: MLP) -> None:
        self.task = task
        self.Q = Q
        self.config = task.config
        self.board = task.config.leaderboard  # `realai` scores the controller on it by default.
        self.nominal_model = task.model
        self.pipeline = assemble_pipeline(task, Q)
        for t in 0.0, CONTROL_PERIOD:  # Warm up, so that the first real call is not slow.
            self.pipeline(np.zeros((1, 4)), t)
        self.reset(1)

    def reset(self, n: int) -> None:
        """Start `n` episodes. A new controller has one."""
        self.pipeline.reset(n)

    def __call__(self, states: Array, t: float) -> Array:
        """Map (n, 4) states at `t` seconds to torques in Nm: (n,), or (n, 2) with two motors."""
        return self.pipeline(states, t)

    @property
    def sensor_fault(self) -> Array:
        """An (n,) mask: True where the last torque was 0 because measurements are missing."""
        return self.pipeline.sensor_fault

    @property
    def is_balancing(self) -> Array:
        """An (n,) mask: True where the LQR computed the last torque, and False for the DQN."""
        return cast(lqr.HandOver, self.pipeline.controller).is_balancing

    def to_arrays(self) -> dict[str, Array]:
        """Return the network as w1, b1, w2, b2, ... and `head`, which multiplies the last layer."""
        arrays = {}
        for number, (w, b) in enumerate(self.Q.get_layers(), 1):
            arrays[f"w{number}"] = w
            arrays[f"b{number}"] = b
        return arrays | {"head": self.Q.head if isinstance(self.Q, MLPWithHead) else np.eye(len(b))}

    @classmethod
    def from_arrays(cls, config: Options, arrays: Mapping[str, Array]) -> "DQNController":
        """Return the controller of `config`, with the weights `arrays` of `to_arrays`."""
        task = make_task(config)
        sizes = [task.count_inputs(), *[config.width] * config.depth, len(task.ACTIONS)]
        Q = task.network(sizes, np.random.default_rng(0))
        for number, (w, b) in enumerate(Q.get_layers(), 1):
            w[:] = arrays[f"w{number}"].reshape(w.shape)
            b[:] = arrays[f"b{number}"].reshape(b.shape)
        return cls(task, Q)


def assemble_pipeline(task: Task, Q: QFunction) -> SensorMonitor:
    """Return the policy of `Q` with a hand-over to the LQR, and the observer if it is enabled."""
    hand_over = lqr.HandOver(SwingUpPolicy(task, Q), task.regulator, task.BLEND * task.scale.time)
    if task.config.observer:
        return Observer(hand_over, task.model, task.MAX_DELAY)
    return SensorMonitor(hand_over, task.model)


class SwingUpPolicy:
    """A `Controller` that selects `task`'s actions by the values of `Q`."""

    def __init__(self, task: Task, Q: QFunction) -> None:
        self.task = task
        self.Q = Q

    def reset(self, n: int) -> None:
        """Start `n` episodes."""
        self.clock = Clock()
        self.time_to_decision = 0.0  # s
        self.level = np.zeros(n)
        self.torque = np.zeros(n)

    def __call__(self, states: Array, t: float) -> Array:
        """Map (n, 4) states at `t` seconds to (n,) torques in Nm."""
        task = self.task
        dt = self.clock.advance(t)
        self.time_to_decision -= dt
        if dt > Clock.TIMEOUT:  # the first call, or the first after a gap
            self.torque = self.select_initial_torque(states)
            dt = CONTROL_PERIOD
        if self.time_to_decision < 1e-6:
            self.level = self.select_level(self.Q(task.observe(states, self.torque)))
            self.time_to_decision = task.DECIDE_EVERY * task.scale.time
        self.torque = task.actuate(self.torque, self.level, dt)

        # Q is unreliable beyond the speeds of the training data, so brake there.
        speeds = states[:, 2:] * task.scale.time
        is_too_fast = np.maximum(abs(speeds[:, 0]), abs(speeds[:, 1])) > task.SPEED_LIMIT
        if is_too_fast.any():
            brake = saturate(-speeds[:, task.model.joint] / 5, 1) * task.config.torque_limit
            self.torque = np.where(is_too_fast, brake, self.torque)
        return self.torque

    def select_level(self, q: Array) -> Array:
        """Map (n, actions) values to (n,) levels: the greedy one, or a continuous softmax mean."""
        temperature = self.task.config.temperature
        if not temperature:
            return self.task.ACTIONS[q.argmax(axis=1)]
        q = q.T.astype(float, order="C")
        weights = np.exp((q - q.max(axis=0)) / temperature)
        return self.task.ACTIONS @ weights / weights.sum(axis=0)

    def select_initial_torque(self, states: Array) -> Array:
        """Return the (n,) torques in Nm with the highest values in (n, 4) states, to ramp from."""
        candidates = np.linspace(-1, 1, 21) * self.task.config.torque_limit
        n = len(states)
        inputs = self.task.observe(states.repeat(len(candidates), axis=0), np.tile(candidates, n))
        return candidates[self.Q(inputs).max(axis=1).reshape(n, -1).argmax(axis=1)]

"""The swing-up tasks. Each defines the initial states, observations, actions and rewards.

For a reward of your own, subclass one and pass it as `dqn.Config(task=...)`. A run stores the
upper-case class attributes of its task, and is loaded with them.
"""

from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

import lqr
from dqn import MLP
from pendulum_rl import GOAL, Array, DoublePendulum, compute_goal_error, saturate, wrap_angle
from realaigym.models import sample_models
from swingup.networks import MirroredMLP, create_quadratic_network
from swingup.options import Options

LOGARITHMIC_LEVELS = np.logspace(-1, 0, 4)


class Step(NamedTuple):
    """One training step of n robots."""

    state: Array  # (n, 4)
    torque: Array  # (n,) Nm on the driven joint, averaged over the step
    ramp: Array  # (n,) Nm/s, the rate of change of that torque
    next_state: Array  # (n, 4)


class Task:
    """The base class of all tasks. A subclass must define `outcome`.

    The constants are for the official robots. `self.scale` converts them for any other model.
    """

    ACTIONS = np.concatenate([-LOGARITHMIC_LEVELS[::-1], [0], LOGARITHMIC_LEVELS])  # the paper's
    HORIZON = 100  # steps, after which an episode is truncated
    START_SPEEDS = (6.0, 10.0)  # rad/s, the scale of each joint's random initial speed
    SPEED_LIMIT = 30.0  # rad/s; training clips speeds to it, and the controller brakes above it
    VALUES = (-np.inf, np.inf)  # the minimum and maximum of Q

    # For the trained controller
    DECIDE_EVERY = 0.01  # s between evaluations of the network
    BLEND = 0.03  # s, the time constant of `lqr.HandOver`'s blending
    MAX_DELAY = 24  # control periods, the longest sensor delay that the observer considers

    def __init__(self, config: Options) -> None:
        self.config = config
        self.model = config.model
        self.scale = config.leaderboard.scale
        weights = config.q_angle, config.q_speed, config.r
        self.regulator = lqr.Regulator(config.model, *weights, config.take_over)

    def outcome(self, step: Step) -> tuple[Array, Array]:
        """Return the (n,) rewards and (n,) discounts of `step`. A discount of 0 is terminal."""
        raise NotImplementedError

    def starts(self, rng: np.random.Generator, n: int) -> Array:
        """Return (n, 4) initial states, with uniform angles and Gaussian speeds."""
        angles = rng.uniform(-np.pi, np.pi, (n, 2))
        speeds = rng.normal(0, self.START_SPEEDS, (n, 2)) / self.scale.time
        return np.column_stack([angles, speeds])

    def observe(self, state: Array, torque: Array) -> Array:
        """Map (n, 4) states and the current (n,) torques in Nm to (n, inputs), each of order 1."""
        q1, q2, v1, v2 = state.T
        angles = np.array([q1, q2, q1 + q2], np.float32)
        speeds = np.array([v1 / 5, (v1 + v2) / 7.5]) * self.scale.time
        energy_error = self.model.energy(state) / self.model.top_energy - 1
        inputs = [np.cos(angles), np.sin(angles), speeds, [2 * np.tanh(energy_error)]]
        return np.concatenate(inputs, dtype=np.float32).T

    def actuate(self, torque: Array, level: Array, dt: float) -> Array:
        """Return the (n,) torques in Nm that follow `torque` after `dt` s of actions in [-1, 1]."""
        return level * self.config.torque_limit

    def network(self, sizes: list[int], rng: np.random.Generator) -> MLP:
        """Return a new Q-network with the layer `sizes`."""
        return MLP.initialise(sizes, rng)

    def robots(self, rng: np.random.Generator, n: int) -> DoublePendulum:
        """Return a batch of `n` variants of `self.model`, for domain randomisation."""
        amount = self.config.randomise
        models = self.model
        if amount:
            models = sample_models(models, rng, n, mass_error=0.2 * amount, friction_error=amount)
            max_viscous_error = amount * 0.05 * self.scale.torque * self.scale.time
            b1_error, b2_error = max_viscous_error * rng.uniform(-1, 1, (2, n))
            models = replace(models, b1=models.b1 + b1_error, b2=models.b2 + b2_error)
        # The controller compensates Coulomb friction, so training simulates only the remainder.
        cf1, cf2 = self.model.compensated_friction
        return replace(models, cf1=models.cf1 - cf1, cf2=models.cf2 - cf2)

    def is_in_lqr_region(self, state: Array) -> Array:
        """Return an (n,) mask of the (n, 4) states in which control switches to the LQR."""
        cost_to_go = self.regulator.compute_cost_to_go(compute_goal_error(state))
        return cost_to_go < self.regulator.take_over

    def count_inputs(self) -> int:
        """Return the length of an observation."""
        return self.observe(np.zeros((1, 4)), np.zeros(1)).shape[1]


class Uptime(Task):
    """Benchmark v3: maximise the time upright, from any state that a reset can produce."""

    # Minimum-time control uses full torque. With a zero action, some networks stay hanging.
    ACTIONS = np.array([-1.0, 1.0])
    HORIZON = 40
    VALUES = (0.0, 1.0)
    START_SPEEDS = (10.0, 18.0)
    SPEED_LIMIT = 80.0
    DECIDE_EVERY = 0.02  # equal to the training step, because the policy depends on that duration
    BLEND = 0.0  # v3 does not score torque smoothness.
    # The sign by which mirroring changes each input. `make_task` derives it, if there is one.
    MIRROR_SIGNS: tuple[float, ...] = ()

    def outcome(self, step: Step) -> tuple[Array, Array]:
        """Reward each upright step, and end with a reward of 1 in the LQR's region."""
        is_upright = self.model.is_upright(step.next_state)
        is_terminal = is_upright & self.is_in_lqr_region(step.next_state)
        # Staying upright indefinitely returns 0.75, so the hand-over's return of 1 is better.
        upright_reward = 0.75 * (1 - self.config.gamma)
        reward = np.where(is_terminal, 1.0, is_upright * upright_reward)
        return reward, 1.0 - is_terminal

    def network(self, sizes: list[int], rng: np.random.Generator) -> MLP:
        """Return a network with the task's left-right symmetry, if it has one."""
        Q = MLP.initialise(sizes, rng)
        signs = np.array(self.MIRROR_SIGNS, np.float32)
        return MirroredMLP(sizes, Q.theta, signs) if signs.size else Q


class Effort(Task):
    """Reach the LQR's region quickly and with low control effort.

    The only reward is 1 on arrival, and each step discounts it by exp(-effort). With negative
    rewards for effort instead, the best policy could be to stay hanging.
    """

    VALUES = (0.0, 1.0)
    SPEED_COST = 0.0033  # per s and (rad/s)^2
    POWER_COST = 0.017  # per J
    TORQUE_COST = 0.0067  # per s and Nm^2
    CATCH_COST = 0.033  # per unit of the LQR's cost-to-go e'Se at the hand-over

    def effort(self, step: Step) -> Array:
        """Return the (n,) costs per second of `step`."""
        v = (step.next_state - step.state).T[:2] / self.config.dt * self.scale.time
        u = step.torque / self.scale.torque
        speed_cost = self.SPEED_COST * (v[0] ** 2 + v[1] ** 2)
        power_cost = self.POWER_COST * abs(u * v[self.model.joint])
        return speed_cost + power_cost + self.TORQUE_COST * u**2

    def outcome(self, step: Step) -> tuple[Array, Array]:
        """Discount by the effort of `step`, and end with a reward in the LQR's region."""
        error = compute_goal_error(step.next_state)
        cost_to_go = self.regulator.compute_cost_to_go(error)
        is_terminal = cost_to_go < self.regulator.take_over
        # The terminal step also costs the LQR's cost-to-go, and the torque change at the switch.
        torque_change = (self.regulator.compute_torque(error) - step.torque) / self.scale.torque
        terminal_cost = self.CATCH_COST * (cost_to_go / self.scale.time + torque_change**2 / 2)
        effort = self.effort(step) * self.config.dt / self.scale.time + is_terminal * terminal_cost
        discount = np.exp(-effort)
        return discount * is_terminal, discount * ~is_terminal

    def network(self, sizes: list[int], rng: np.random.Generator) -> MLP:
        """Return a network whose values are quadratic in the action's level."""
        return create_quadratic_network(sizes, self.ACTIONS, rng)

    def starts(self, rng: np.random.Generator, n: int) -> Array:
        """Return (n, 4) states: 25% hanging, 40% uniform, and 35% near the LQR's region.

        The reward is sparse, so the last group supplies the first nonzero targets.
        """
        max_speeds = np.array(self.START_SPEEDS) / self.scale.time
        uniform = rng.uniform(-1, 1, (n, 4)) * (np.pi, np.pi, *max_speeds)
        hanging = 0.02 * uniform
        radius = 0.5 * 12 ** rng.random((n, 1))  # log-uniform from 0.5 to 6
        near_goal = GOAL + radius * rng.normal(size=(n, 4)) @ self.region_transform
        choice = rng.random((n, 1))
        return np.where(choice < 0.25, hanging, np.where(choice < 0.65, uniform, near_goal))

    @cached_property
    def region_transform(self) -> Array:
        """The (4, 4) matrix that maps the unit ball into the LQR's region, e'Se < take_over.

        That ellipsoid extends to extreme angles and speeds, so a regularisation term shortens it.
        """
        time = self.scale.time  # S is proportional to time for angles, and to time^3 for speeds.
        regularisation = np.diag([time, time, 0.05 * time**3, 0.05 * time**3])
        ellipsoid = (self.regulator.S + regularisation) / self.regulator.take_over
        return np.linalg.inv(np.linalg.cholesky(ellipsoid))


class Smooth(Effort):
    """`Effort` with actions that set the torque's rate of change, so the torque is continuous."""

    RAMP_COST = 3.3e-5  # per s and (Nm/s)^2

    def observe(self, state: Array, torque: Array) -> Array:
        """Append the current torque, which is now part of the state, to the observations."""
        torque_fraction = (torque / self.config.torque_limit).astype(np.float32)
        return np.column_stack([super().observe(state, torque), torque_fraction])

    def actuate(self, torque: Array, level: Array, dt: float) -> Array:
        """Change the (n,) `torque` at `level` * config.ramp Nm/s for `dt` s, within its limit."""
        return saturate(torque + level * self.config.ramp * dt, self.config.torque_limit)

    def effort(self, step: Step) -> Array:
        """Add a cost on the torque's rate of change to the (n,) costs per second."""
        ramp = step.ramp * self.scale.time / self.scale.torque
        return super().effort(step) + self.RAMP_COST * ramp**2


class SpeedLimitedTask(Smooth):
    """`Smooth` for the real robot, whose safety stop triggers at 20 rad/s."""

    SPEED_LIMIT = 17.0

    def outcome(self, step: Step) -> tuple[Array, Array]:
        """End an episode with no reward if a speed reaches SPEED_LIMIT."""
        reward, discount = super().outcome(step)
        is_safe = abs(step.next_state[:, 2:]).max(axis=1) < self.SPEED_LIMIT / self.scale.time
        return reward * is_safe, discount * is_safe


class Paper(Task):
    """The task of the authors' code, including its errors, because it produced their results."""

    HORIZON = 1000
    SPEED_LIMIT = 20.0
    DECIDE_EVERY = 0.0
    BLEND = 0.0
    RHO = 0.16906738290911866  # the level of e'Se that a Lyapunov analysis proves for their LQR

    def outcome(self, step: Step) -> tuple[Array, Array]:
        """Return a quadratic cost plus bonuses for height and for the LQR's region. Never end."""
        q1, q2, v1, v2 = step.next_state.T
        state_cost = compute_goal_error(step.next_state) ** 2 @ (10, 10, 0.064, 0.048)
        cost = state_cost + 1e-4 * step.torque**2
        # The errors: the link lengths are swapped, and the region is one-sided, with scaled speeds.
        is_high = -0.2 * np.cos(q1) - 0.3 * np.cos(q1 + q2) > 0.4
        error = np.array([wrap_angle(q1) - np.pi, wrap_angle(q2), 0.4 * v1, 0.4 * v2]).T
        is_in_region = self.regulator.compute_cost_to_go(error) < self.RHO
        return 100 * is_high + 1000 * (is_high & is_in_region) - cost, np.ones_like(cost)

    def observe(self, state: Array, torque: Array) -> Array:
        """Map (n, 4) states to their angles and speeds, each scaled to [-1, 1]."""
        angles = state[:, :2] % (2 * np.pi) / np.pi - 1
        speeds = saturate(state[:, 2:], 20) / 20
        return np.concatenate([angles, speeds], axis=1)

    def starts(self, rng: np.random.Generator, n: int) -> Array:
        """Return (n, 4) initial states near hanging, with small negative speeds."""
        return rng.uniform((0, 0, -1, -1), (0.03, 0.03, -0.8, -0.8), (n, 4))

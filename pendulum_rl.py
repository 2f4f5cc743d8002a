"""The simulators: Gym's Pendulum and RealAIGym's double pendulum, in SI units.

    Pendulum          acceleration = 3 g / (2 l) sin(angle) + 3 u / (m l^2)
    DoublePendulum    M(q) acceleration = u + coriolis(q, v) - gravity(q) - friction(v)

Each `step` is a pure function of a batch of n states, with one row per pendulum.
"""

from collections.abc import Callable
from dataclasses import astuple, dataclass, replace
from functools import cached_property
from typing import NamedTuple, Protocol

import numpy as np

Array = np.ndarray
Parameter = float | Array  # a scalar for the whole batch, or an (n,) array with one value per row

CONTROL_PERIOD = 0.002  # s, of the double pendulum
GOAL = np.array([np.pi, 0.0, 0.0, 0.0])  # the double pendulum upright and at rest
UPRIGHT_HEIGHT = 0.9  # the arm is upright if its tip is above this fraction of its length


class Pendulum:
    """Gymnasium's Pendulum-v1: a rod whose motor is too weak to lift it in one swing.

    State    (angle, speed) in rad and rad/s. Angle 0 is upright.
    Action   A torque u in Nm.
    Reward   -(angle^2 + 0.1 speed^2 + 0.001 u^2), of the state before the step.
    Episode  Truncated after HORIZON steps. No state is terminal.
    """

    GRAVITY = 10.0  # m/s^2
    MASS = 1.0  # kg
    LENGTH = 1.0  # m
    DT = 0.05  # s
    MAX_SPEED = 8.0  # rad/s
    MAX_TORQUE = 2.0  # Nm
    HORIZON = 200  # steps

    @classmethod
    def step(cls, state: Array, torque: Parameter) -> tuple[Array, Array]:
        """Return the next states and the rewards after one step of symplectic Euler.

        `state` is (n, 2) and `torque` is (n,) in Nm, or `state` is (2,) and `torque` is a scalar.
        """
        g, m, l = cls.GRAVITY, cls.MASS, cls.LENGTH
        angle, speed = state.T
        if state.ndim == 2:
            torque = flatten_torques(torque, len(state))
        u = saturate(torque, cls.MAX_TORQUE)
        reward = -(wrap_angle(angle) ** 2 + 0.1 * speed**2 + 0.001 * u**2)

        acceleration = 3 * g / (2 * l) * np.sin(angle) + 3 / (m * l**2) * u
        speed = saturate(speed + acceleration * cls.DT, cls.MAX_SPEED)
        angle = angle + speed * cls.DT
        return np.array([angle, speed]).T, reward

    @staticmethod
    def observe(state: Array) -> Array:
        """Map (n, 2) states to (n, 3) observations (cos, sin, speed), or (2,) to (3,)."""
        angle, speed = state.T
        return np.array([np.cos(angle), np.sin(angle), speed]).T

    @staticmethod
    def sample_initial_states(rng: np.random.Generator, n: int) -> Array:
        """Return (n, 2) states, uniform in [-pi, pi] rad x [-1, 1] rad/s."""
        return rng.uniform((-np.pi, -1), (np.pi, 1), (n, 2))

    @staticmethod
    def make_grid(angle_count: int = 100, speed_count: int = 10, max_speed: float = 1) -> Array:
        """Return (angle_count * speed_count, 2) cell midpoints, at speeds up to `max_speed` rad/s.

        The default grid covers the distribution of initial states.
        """
        angles = np.pi * ((2 * np.arange(angle_count) + 1) / angle_count - 1)
        speeds = max_speed * ((2 * np.arange(speed_count) + 1) / speed_count - 1)
        return np.column_stack([np.tile(angles, speed_count), speeds.repeat(angle_count)])

    @classmethod
    def run_episodes(cls, policy: Callable[[Array], Array], state: Array) -> tuple[Array, Array]:
        """Return the (n,) returns and (HORIZON, n, 2) states of episodes from (n, 2) `state`.

        `policy` maps (n, 3) observations to (n,) torques in Nm.
        """
        returns = np.zeros(len(state))
        states = []
        for _ in range(cls.HORIZON):
            states.append(state)
            state, reward = cls.step(state, policy(cls.observe(state)))
            returns += reward
        return returns, np.array(states)


@dataclass(frozen=True)
class DoublePendulum:
    """A two-link arm with one driven joint.

    The state is (q1, q2, v1, v2) in rad and rad/s. At q1 = 0 link 1 hangs down, and q2 is relative
    to link 1. An array as a `Parameter` gives each row of a batch a different robot.
    """

    l1: float  # m, link lengths
    l2: float
    r1: Parameter  # m, from each joint to its link's centre of mass
    r2: Parameter
    m1: Parameter  # kg, link masses
    m2: Parameter
    I1: Parameter  # kg m^2, link inertias about the joint, not the centre of mass
    I2: Parameter
    Ir: Parameter = 0.0  # kg m^2, rotor inertia of each motor
    b1: Parameter = 0.0  # Nm s, viscous friction
    b2: Parameter = 0.0
    cf1: Parameter = 0.0  # Nm, Coulomb coefficients; the friction torque approaches cf * pi / 2
    cf2: Parameter = 0.0
    joint: int = 0  # index of the driven joint: 0 for the Pendubot, 1 for the Acrobot
    max_torque: float = 6.0  # Nm, limit of the driven joint's motor
    passive_torque: float = 0.0  # Nm, limit of the other motor, which only compensates friction
    g: float = 9.81  # m/s^2
    gr: float = 6.0  # gear ratio, in motor turns per joint turn
    sharpness: float = 100.0  # s/rad; the Coulomb friction torque is cf arctan(sharpness v)

    def step(self, state: Array, torque: Array, dt: Parameter = CONTROL_PERIOD) -> Array:
        """Return the (n, 4) states after one fourth-order Runge-Kutta (RK4) step of `dt` seconds.

        `state` is (n, 4). `torque` is in Nm: (n,) on the driven joint, or (n, 2) on both.
        """
        x = np.ascontiguousarray(state.T)
        u = self.on_both_joints(torque, len(state)).T
        if len(state) == 1 and np.ndim(dt) == 0 and self.is_scalar:
            x, u = x[:, 0], u[:, 0]  # NumPy scalars are several times faster than arrays of size 1.
        k1 = self.derivative(x, u)
        k2 = self.derivative(x + dt / 2 * k1, u)
        k3 = self.derivative(x + dt / 2 * k2, u)
        k4 = self.derivative(x + dt * k3, u)
        return (x + dt / 6 * (k1 + 2 * (k2 + k3) + k4)).T.reshape(state.shape)

    def derivative(self, x: Array, u: Array) -> Array:
        """Return dx/dt (4, n) for states `x` (4, n) and torques `u` (2, n), a column per robot."""
        q1, q2, v1, v2 = x[0], x[1], x[2], x[3]
        h_sin = self.coupling * np.sin(q2)  # the factor of the Coriolis and centrifugal terms
        gravity1, gravity2 = self.compute_gravity_torques(q1, q2)
        f1 = u[0] + h_sin * (2 * v1 + v2) * v2 - gravity1
        f2 = u[1] - h_sin * v1 * v1 - gravity2
        if self.has_friction:
            f1 = f1 - self.b1 * v1 - self.cf1 * np.arctan(self.sharpness * v1)
            f2 = f2 - self.b2 * v2 - self.cf2 * np.arctan(self.sharpness * v2)

        # Solve M a = f by Cramer's rule.
        M11, M12, M22 = self.compute_mass_matrix(q2)
        determinant = M11 * M22 - M12 * M12
        a1 = (M22 * f1 - M12 * f2) / determinant
        a2 = (M11 * f2 - M12 * f1) / determinant
        return np.array([v1, v2, a1, a2])

    def compute_mass_matrix(self, q2: Array) -> tuple[Array, Array, Parameter]:
        """Return M11, M12 and M22 in kg m^2, for (n,) elbow angles `q2` in rad."""
        M11, M12, M22 = self.constant_inertias
        variable_inertia = self.coupling * np.cos(q2)
        return M11 + 2 * variable_inertia, M12 + variable_inertia, M22

    def compute_gravity_torques(self, q1: Array, q2: Array) -> tuple[Array, Array]:
        """Return each joint's (n,) torques in Nm that hold the arm at (n,) angles `q1`, `q2`."""
        moment1, moment2 = self.gravity_moments
        link2_torque = moment2 * np.sin(q1 + q2)
        return moment1 * np.sin(q1) + link2_torque, link2_torque

    def energy(self, state: Array) -> Array:
        """Return the (n,) total energies in J of (n, 4) states. The potential is 0 at the pivot."""
        q1, q2, v1, v2 = state.T
        M11, M12, M22 = self.compute_mass_matrix(q2)
        moment1, moment2 = self.gravity_moments
        kinetic = (M11 * v1 * v1 + M22 * v2 * v2) / 2 + M12 * v1 * v2
        return kinetic - moment1 * np.cos(q1) - moment2 * np.cos(q1 + q2)

    def compute_tip_height(self, state: Array) -> Array:
        """Return the (n,) tip heights of (n, 4) states, from -1 (hanging) to 1 (upright)."""
        q1, q2 = state[..., 0], state[..., 1]
        return -(self.l1 * np.cos(q1) + self.l2 * np.cos(q1 + q2)) / (self.l1 + self.l2)

    def is_upright(self, state: Array) -> Array:
        """Return an (n,) mask of the (n, 4) states whose tip is above UPRIGHT_HEIGHT."""
        return self.compute_tip_height(state) > UPRIGHT_HEIGHT

    def on_both_joints(self, torque: Array, n: int) -> Array:
        """Return (n, 2) torques, given (n,) on the driven joint or (n, 2) on both."""
        if np.shape(torque) == (n, 2):
            return np.asarray(torque)
        torques = np.zeros((n, 2))
        torques[:, self.joint] = flatten_torques(torque, n)
        return torques

    def compensate_friction(self, torque: Array, state: Array) -> Array:
        """Add the Coulomb friction of (n, 4) states to (n,) torques, and clip to the motor limits.

        The result is in Nm: (n, 2) if the passive joint's motor compensates too, otherwise (n,).
        """
        if not self.has_friction:
            return saturate(torque, self.max_torque)
        friction = self.compensated_friction * np.arctan(self.sharpness * state[:, 2:])
        torques = self.on_both_joints(torque, len(state)) + friction
        torques = saturate(torques, self.torque_limits)
        return torques if self.passive_torque else torques[:, self.joint]

    # Constants derived from the parameters

    @cached_property
    def constant_inertias(self) -> tuple[Parameter, Parameter, Parameter]:
        """The terms of M11, M12 and M22 that do not depend on q2, in kg m^2."""
        M11 = self.I1 + self.I2 + self.m2 * self.l1**2 + (self.gr**2 + 1) * self.Ir
        M12 = self.I2 - self.gr * self.Ir
        M22 = self.I2 + self.gr**2 * self.Ir
        return M11, M12, M22

    @cached_property
    def coupling(self) -> Parameter:
        """The inertial coupling h between the links, in kg m^2."""
        return self.m2 * self.l1 * self.r2

    @cached_property
    def min_inertia(self) -> Array:
        """The smallest eigenvalue of M in kg m^2, which occurs at q2 = 0 or pi: (1,) or (n,)."""
        M11, M12, M22 = self.compute_mass_matrix(np.array([[0.0], [np.pi]]))
        return ((M11 + M22) / 2 - np.hypot((M11 - M22) / 2, M12)).min(axis=0)

    @cached_property
    def gravity_moments(self) -> tuple[Parameter, Parameter]:
        """The gravity torque on each link when it is horizontal, in Nm."""
        return self.g * (self.m1 * self.r1 + self.m2 * self.l1), self.g * self.m2 * self.r2

    @cached_property
    def top_energy(self) -> float:
        """The energy at GOAL in J. It equals the gravity torque on the horizontal arm in Nm."""
        return float(sum(self.gravity_moments))

    @cached_property
    def time_scale(self) -> float:
        """1 / natural frequency of the straight, hanging arm, in s."""
        M11, _, _ = self.compute_mass_matrix(np.zeros(()))
        return float(np.sqrt(M11 / self.top_energy))

    @cached_property
    def torque_limits(self) -> Array:
        """Each joint's motor limit in Nm, (2,)."""
        return np.where(np.arange(2) == self.joint, self.max_torque, self.passive_torque)

    @cached_property
    def is_scalar(self) -> bool:
        """Whether no parameter is an array."""
        return not any(map(np.ndim, astuple(self)))

    @cached_property
    def has_friction(self) -> bool:
        """Whether any friction coefficient is nonzero."""
        return any(np.any(coefficient) for coefficient in (self.b1, self.b2, self.cf1, self.cf2))

    @cached_property
    def compensated_friction(self) -> Array:
        """The cf in Nm that each joint's motor compensates within its limit, (2,).

        It overcompensates by 10%: friction is uncertain, and a sticking joint makes the arm fall.
        """
        return np.minimum(1.1 * np.array([self.cf1, self.cf2]), self.torque_limits / (np.pi / 2))


# RealAIGym's designs A.0, C.0 and C.1, as (l1, l2, r1, r2, m1, m2, I1, I2).
# fmt: off
A0 = DoublePendulum(0.3, 0.2, 0.3, 0.18377686083653508, 0.5593806151425046,
                    0.6043459469186889, 0.053470810264216295, 0.02392374528789766)
C0 = DoublePendulum(0.2, 0.3, 0.2, 0.3212669909674605, 0.6416937799349799,
                    0.563935954099688, 0.02671076499939512, 0.053878129629650884)
C1 = DoublePendulum(0.2, 0.3, 0.2, 0.25569305436052964, 0.5234602302310271,
                    0.6255677234174437, 0.031887199591513114, 0.05086984812807257)
C1_HARDWARE = replace(C1, Ir=6.287203962819607e-05, b1=0.001, b2=0.001, cf1=0.16, cf2=0.12,
                      passive_torque=0.5)
# fmt: on
ROBOTS = ("pendubot", "acrobot")  # indexed by the driven joint
MODELS = {  # by robot and benchmark version
    ("pendubot", "v1"): A0,
    ("pendubot", "v2"): C1,
    ("pendubot", "v3"): C1,
    ("pendubot", "v2-hardware"): C1_HARDWARE,
    ("acrobot", "v1"): replace(C0, joint=1),
    ("acrobot", "v2"): replace(C1, joint=1),
    ("acrobot", "v3"): replace(C1, joint=1),
    ("acrobot", "v2-hardware"): replace(C1_HARDWARE, joint=1),
}


class Controller(Protocol):
    """The interface of a controller for a batch of n double pendulums."""

    def reset(self, n: int) -> None:
        """Start `n` episodes."""

    def __call__(self, states: Array, t: float) -> Array:
        """Map (n, 4) measured states at `t` seconds to (n,) or (n, 2) torques in Nm."""


class Trajectory(NamedTuple):
    """One episode of a double pendulum. Row k has the state at time k and the torque from then."""

    time: Array  # (rows,) s
    state: Array  # (rows, 4) rad and rad/s
    torque: Array  # (rows, 2) Nm


def compute_goal_error(state: Array) -> Array:
    """Return `state` - GOAL, (n, 4), with both angles wrapped to [-pi, pi]."""
    error = state - GOAL
    error[..., :2] = wrap_angle(error[..., :2])
    return error


def wrap_angle(angle: Array) -> Array:
    """Return `angle` in rad, of any shape, wrapped to [-pi, pi]."""
    turns = np.rint(angle / (2 * np.pi))
    return angle - 2 * np.pi * turns


def saturate(x: Parameter, limit: Parameter) -> Array:
    """Clip `x` to [-limit, limit]. On small arrays this is three times as fast as np.clip."""
    return np.minimum(np.maximum(x, -limit), limit)


def flatten_torques(torque: Parameter, n: int) -> Array:
    """Return (n,) or (n, 1) torques as (n,), because (n, 1) would broadcast to (n, n)."""
    torque = np.asarray(torque)
    if torque.shape not in ((n,), (n, 1)):
        raise ValueError(f"expected torques of shape ({n},), got {torque.shape}")
    return torque.reshape(n)

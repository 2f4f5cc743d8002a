"""Detect failed measurements. Estimate them from the valid ones, or else set the torque to 0.

A channel is one of q1, q2, v1 and v2. Internal arrays have one column per robot.
"""

import math

import numpy as np

from pendulum_rl import CONTROL_PERIOD, Array, Controller, DoublePendulum, saturate, wrap_angle
from realaigym.simulation import ENCODER_STEP

# A channel without a new value fails after these times in s.
ANGLE_TIMEOUT = 0.1
SPEED_TIMEOUT = 0.02  # shorter, because a frozen speed destabilises the LQR
TIMEOUTS = np.array([[ANGLE_TIMEOUT], [ANGLE_TIMEOUT], [SPEED_TIMEOUT], [SPEED_TIMEOUT]])
MAX_MAGNITUDES = np.array([[1e6], [1e6], [1e3], [1e3]])  # rad and rad/s; larger values are invalid
# Below these, a joint may not move by several encoder steps within ANGLE_TIMEOUT.
REST_SPEED = 0.02  # rad/s
REST_TORQUE = 0.015  # a fraction of the gravity torque on the horizontal arm
NOISE_SPEED = 1.0  # rad/s; noise does not reach this, so the angle must change


class SensorMonitor:
    """Runs `controller` on the usable measurements of a robot with the nominal `model`.

    A failed speed is replaced by the difference of its angle. A failed angle is replaced by the
    integral of its speed, which drifts, so that is accepted only while the arm stays upright.
    Otherwise the torque is 0, and the (n,) mask `sensor_fault` is True, until new values arrive.
    """

    def __init__(self, controller: Controller, model: DoublePendulum) -> None:
        self.controller = controller
        self.nominal_model = model
        self.reset(1)

    def reset(self, n: int) -> None:
        """Start `n` episodes."""
        self.controller.reset(n)
        self.clock = Clock()
        self.reading = np.full((4, n), np.nan)  # the latest valid value of each channel
        self.is_valid = np.zeros((4, n), dtype=bool)  # in the latest call
        self.angle_resolution = np.full((2, n), ENCODER_STEP)  # rad, the smallest change so far
        self.has_moved = np.zeros(n, dtype=bool)  # since the reset
        self.stale_duration = np.full((4, n), np.inf)  # s for which each should have changed
        self.sample = np.zeros((4, n))  # the latest reading, with replacements for failed channels
        self.sample_age = np.zeros(n)  # s
        self.torque = np.zeros((2, n))  # Nm, the latest command within the motor limits
        self.sensor_fault: Array = np.zeros(n, dtype=bool)

    def __call__(self, states: Array, t: float) -> Array:
        """Map (n, 4) measured states at `t` seconds to the controller's torques in Nm."""
        model, n = self.nominal_model, len(self.sensor_fault)
        if (shape := np.shape(states)) != (n, 4):
            raise ValueError(f"states must be ({n}, 4), got {shape}; call reset(n) for n robots")
        dt = self.clock.advance(t)
        is_new = self.update_sample(np.array(np.transpose(states), float, order="C"), dt)
        torque = self.controller(self.estimate_states(is_new, dt), t)

        has_failed = self.stale_duration > TIMEOUTS
        was_faulty, self.sensor_fault = self.sensor_fault, np.asarray(has_failed[:2].any(axis=0))
        if self.sensor_fault.any():
            has_failed_joint = (has_failed[:2] & has_failed[2:]).any(axis=0)
            can_integrate = ~has_failed_joint & ~has_failed[:2].all(axis=0) & ~was_faulty
            self.sensor_fault &= ~(can_integrate & model.is_upright(self.sample.T))
            torque = np.where(self.sensor_fault, 0.0, np.transpose(torque)).T
        self.torque = saturate(model.on_both_joints(torque, n), model.torque_limits).T
        return torque

    def estimate_states(self, is_new: Array, dt: float) -> Array:
        """Return the (n, 4) states for the controller. `Observer` overrides this with a filter."""
        return self.sample.T.copy()

    def update_sample(self, measured: Array, dt: float) -> Array:
        """Store the (4, n) `measured` values after `dt` s. Return an (n,) mask of new samples."""
        is_valid = abs(measured) < MAX_MAGNITUDES
        has_returned = ~self.is_valid & (self.stale_duration > TIMEOUTS)
        has_changed = is_valid & ((measured != self.reading) | has_returned)
        previous_reading, self.is_valid = self.reading, is_valid
        self.reading = np.where(is_valid, measured, previous_reading)
        change = abs(self.reading[:2] - previous_reading[:2])
        np.minimum(self.angle_resolution, change, out=self.angle_resolution, where=change > 0)
        self.has_moved |= (change > 0).any(axis=0)
        self.stale_duration[has_changed] = 0
        self.sample_age += dt
        is_new, sample = has_changed.any(axis=0), self.reading
        if not has_changed.all():
            should_change = ~is_valid | self.predict_changes(has_changed)
            self.stale_duration[should_change & ~has_changed] += dt
            # A repeated sample is current at rest, and while a delay still shows the initial state.
            is_new |= ~self.stale_duration[:2].any(axis=0) | ~self.has_moved
            sample = self.replace_channels(~is_valid | (self.stale_duration > TIMEOUTS))
        self.sample = np.where(is_new, sample, self.sample)
        self.sample_age[is_new] = 0
        return is_new

    def predict_changes(self, has_changed: Array) -> Array:
        """Return a (4, n) mask of the channels that must not be constant, given (4, n) changes.

        Friction can hold a real joint at rest for seconds, with constant readings. A constant speed
        always counts, because the difference of a constant angle replaces it correctly.
        """
        model = self.nominal_model
        scale = np.maximum(self.angle_resolution / ENCODER_STEP, 1e-4)  # The floor is for rounding.
        speed = abs(self.reading[2:])
        is_moving = speed > np.where(has_changed[2:], NOISE_SPEED, scale * REST_SPEED)
        net_torque = abs(self.torque - model.compute_gravity_torques(*self.reading[:2]))
        max_friction = np.pi * np.array([[model.cf1], [model.cf2]])  # twice the nominal friction
        is_accelerating = net_torque > max_friction + scale * REST_TORQUE * model.top_energy
        must_change_angle = is_moving | is_accelerating
        return np.vstack([must_change_angle, np.ones_like(must_change_angle)])

    def replace_channels(self, is_missing: Array) -> Array:
        """Return the (4, n) reading, with an estimate wherever the (4, n) `is_missing` is True."""
        previous_angle, previous_speed = self.sample[:2], self.sample[2:]
        speed = np.where(is_missing[2:], previous_speed, self.reading[2:])
        travel = (previous_speed + speed) / 2 * np.minimum(self.sample_age, ANGLE_TIMEOUT)
        angle = np.where(is_missing[:2], previous_angle + travel, self.reading[:2])
        angle_rate = wrap_angle(angle - previous_angle) / self.sample_age
        return np.vstack([angle, np.where(is_missing[2:], angle_rate, speed)])


class Clock:
    """Converts a controller's time stamps into time steps, even if they are coarse or constant."""

    TIMEOUT = 0.05  # s; after a longer gap, a controller discards its earlier estimates

    def __init__(self) -> None:
        self.t = -np.inf  # the latest distinct stamp
        self.call_count = 0  # since that stamp
        self.period = CONTROL_PERIOD  # s, a moving average of the time between calls
        self.coarse_until = -np.inf  # Until this time, single stamps are too coarse to use.

    def advance(self, t: float) -> float:
        """Return the positive time step in s of a call with stamp `t`. The first is infinite."""
        self.call_count += 1
        if t == self.t or not math.isfinite(t):
            self.coarse_until = self.t + 1
            return self.period

        # The earlier calls with a repeated stamp have each counted one period already.
        dt = t - self.t - (self.call_count - 1) * self.period
        weight = 1 / (20 + self.call_count)
        self.t, self.call_count = t, 0
        if abs(dt) > self.TIMEOUT:
            return abs(dt)
        self.period = max(self.period + weight * (dt - self.period), 1e-6)
        return self.period if t < self.coarse_until else max(dt, 1e-6)  # Jitter can make dt < 0.

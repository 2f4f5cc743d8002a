"""State estimation: a Kalman filter, and a prediction that compensates for the sensor delay.

Internal arrays have one column per robot, as in `DoublePendulum.derivative`.
"""

from functools import cache

import numpy as np

import lqr
from pendulum_rl import CONTROL_PERIOD, Array, Controller, DoublePendulum, saturate, wrap_angle
from realaigym.models import smooth_friction
from swingup.sensors import MAX_MAGNITUDES, SensorMonitor


class Observer(SensorMonitor):
    """Passes an estimate of the current state to `controller`, from noisy and delayed samples.

    It uses only the nominal `model` and the commanded torques. `max_delay` is a number of calls.
    """

    def __init__(self, controller: Controller, model: DoublePendulum, max_delay: int = 24) -> None:
        self.model = smooth_friction(model, 5 * CONTROL_PERIOD)
        self.max_delay = max_delay
        super().__init__(controller, model)

    def reset(self, n: int) -> None:
        """Start `n` episodes."""
        super().reset(n)
        self.filter = KalmanFilter(self.model, n)
        self.commanded_torques = np.zeros((self.max_delay + 1, 2, n))  # Nm, newest first
        self.delay = np.zeros(n, dtype=int)  # calls
        self.delay_estimator = DelayEstimator(self.max_delay, n, self.model.top_energy / 4)

    def estimate_states(self, is_new: Array, dt: float) -> Array:
        """Return the current (n, 4) states, `dt` s after the last call. `is_new` masks samples."""
        self.commanded_torques[1:] = self.commanded_torques[:-1]
        self.commanded_torques[0] = self.torque
        is_restart = dt > self.clock.TIMEOUT  # the first call, or the first after a gap
        if not is_restart:
            self.update_estimates(is_new, dt)
        self.filter.restart(self.sample, self.sensor_fault | is_restart)
        return self.predict_states()

    def update_estimates(self, is_new: Array, dt: float) -> None:
        """Advance the filter and the delay estimate by `dt` s. `is_new` (n,) masks the samples.

        The filter estimates the delayed state, so its input is the equally delayed torque.
        """
        joint = self.model.joint
        torque = self.commanded_torques[self.delay, :, np.arange(len(is_new))].T
        residual = self.filter.update(self.sample, is_new, torque, dt)
        inertia = self.model.compute_mass_matrix(self.filter.x[1])[joint:]  # the joint's row of M
        estimated_torque = torque[joint] + inertia[0] * residual[0] + inertia[1] * residual[1]
        commanded_torque = self.commanded_torques[0, joint]
        self.delay = self.delay_estimator.update(estimated_torque, commanded_torque, dt)

    def predict_states(self) -> Array:
        """Return the current (n, 4) states: the filter's, advanced by the delay's mean torque."""
        states = self.filter.x.T.copy()
        rows = np.flatnonzero(self.delay)
        if rows.size:
            delay = self.delay[rows]
            is_within_delay = np.arange(self.max_delay + 1)[:, None, None] < delay
            mean_torque = (self.commanded_torques[:, :, rows] * is_within_delay).sum(axis=0) / delay
            predicted = self.model.step(states[rows], mean_torque.T, delay * self.clock.period)
            states[rows] = np.where(is_valid_sample(predicted.T)[:, None], predicted, states[rows])
        return states


class KalmanFilter:
    """Estimates each joint's angle, speed and unmodelled acceleration, for `n` robots.

    It predicts with `model`, and corrects with the measured angles and speeds.
    """

    def __init__(self, model: DoublePendulum, n: int) -> None:
        self.model = model
        self.gain = compute_kalman_gain()
        self.x = np.zeros((4, n))
        self.acceleration = np.zeros((2, n))
        self.unmodelled_acceleration = np.zeros((2, n))

    def restart(self, sample: Array, mask: Array) -> None:
        """Set the estimate to the (4, n) `sample` for the robots in the (n,) `mask`."""
        if mask.any():
            self.x[:, mask] = sample[:, mask]
            self.acceleration[:, mask] = self.unmodelled_acceleration[:, mask] = 0

    def update(self, sample: Array, is_new: Array, torque: Array, dt: float) -> Array:
        """Advance by `dt` s under the (2, n) `torque`, and correct by `sample` where `is_new`.

        Return the (2, n) acceleration residual in rad/s^2: the estimate minus the model's value.
        """
        x = self.x
        midpoint = x + dt / 2 * np.concatenate([x[2:], self.acceleration])
        modelled_acceleration = self.model.derivative(midpoint, torque)[2:]
        self.acceleration = modelled_acceleration + self.unmodelled_acceleration
        x[:2] += dt * (x[2:] + dt / 2 * self.acceleration)
        x[2:] += dt * self.acceleration

        innovation = (sample - x) * is_new
        innovation[:2] = wrap_angle(innovation[:2])
        # An implicit Euler step, which unlike gain * dt is stable for any dt.
        gain = dt * self.gain @ np.linalg.inv(np.eye(2) + dt * self.gain[:2])
        d_angle, d_speed, d_acceleration = (gain @ innovation.reshape(2, -1)).reshape(3, 2, -1)
        residual = self.unmodelled_acceleration + d_speed / dt
        x[:2] += d_angle
        x[2:] += d_speed
        self.unmodelled_acceleration += d_acceleration

        has_diverged = ~((abs(innovation[:2]) < 0.5).all(axis=0) & is_valid_sample(x))
        self.restart(sample, has_diverged)
        return np.where(has_diverged, 0, residual)


@cache
def compute_kalman_gain() -> Array:
    """Return one joint's steady-state gain per s, (3, 2).

    By duality, it is the LQR gain of the transposed system, with covariances as the costs.
    """
    angle_noise = 1e-3  # rad; larger than the encoder's resolution, to allow for clock jitter
    speed_noise = 0.3  # rad/s
    jerk_noise = 400.0  # rad/s^3, the process noise of the unmodelled acceleration
    A = np.eye(3, k=1)  # a triple integrator
    C = np.eye(2, 3)  # The angle and the speed are measured.
    process_covariance = np.diag([0, 0, jerk_noise**2])
    sensor_covariance = np.diag([angle_noise**2, speed_noise**2])
    return lqr.lqr(A.T, C.T, process_covariance, sensor_covariance)[0].T


class DelayEstimator:
    """Finds the delay at which the commanded torque best matches the estimated torque."""

    BAND_CENTRE = 50.0  # rad/s, of a band-pass filter that rejects slow model errors and noise
    TOLERANCE = 0.02  # Nm, times `torque_scale`; smaller differences are negligible
    MAX_ERROR_RATIO = 0.7  # A nonzero delay must have less than this ratio of zero delay's error,
    ERROR_MARGIN = 0.02  # after adding this margin.

    def __init__(self, max_delay: int, n: int, torque_scale: float) -> None:
        self.tolerance = self.TOLERANCE * torque_scale
        self.first_stage = np.zeros((2, n))  # the filter's states, for both torques
        self.second_stage = np.zeros((2, n))
        self.commands = np.zeros((max_delay + 1, n), np.float32)  # filtered, newest first
        self.errors = np.zeros((max_delay + 1, n), np.float32)  # accumulated, for each delay

    def update(self, estimated_torque: Array, commanded_torque: Array, dt: float) -> Array:
        """Map the driven joint's (n,) torques in Nm of the last `dt` s to (n,) delays in calls."""
        alpha = 1 - np.exp(-self.BAND_CENTRE * dt)
        torques = np.array([estimated_torque, commanded_torque])
        self.first_stage += alpha * (torques - self.first_stage)
        band_passed = self.first_stage - self.second_stage
        self.second_stage += alpha * band_passed
        estimate, command = saturate(band_passed / self.tolerance, 1e6).astype(np.float32)
        self.commands[1:] = self.commands[:-1]
        self.commands[0] = command
        # The Cauchy loss, because under a squared loss one external push would dominate.
        self.errors += np.float32(dt) * np.log(1 + (estimate - self.commands) ** 2)

        delay = np.zeros(len(estimate), dtype=int)
        min_error = self.errors.min(axis=0)
        is_delayed = min_error + self.ERROR_MARGIN < self.MAX_ERROR_RATIO * self.errors[0]
        delay[is_delayed] = self.errors[:, is_delayed].argmin(axis=0)
        return delay


def is_valid_sample(sample: Array) -> Array:
    """Return an (n,) mask of the (4, n) `sample`: False for NaN and for impossible magnitudes."""
    return np.asarray((abs(sample) < MAX_MAGNITUDES).all(axis=0))

"""Closed-loop simulation of a controller and a batch of robots, with faults or with resets."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from dqn import Array
from pendulum_rl import CONTROL_PERIOD, Controller, DoublePendulum, Parameter, Trajectory, saturate
from realaigym.leaderboards import Leaderboard

ENCODER_STEP = 0.000381  # rad, the resolution of the real robot's angles


@dataclass(frozen=True)
class Faults:
    """Sensor, motor and clock faults. An array as a `Parameter` has one value per robot."""

    delay: Parameter = 0  # control periods
    velocity_noise: Parameter = 0.0  # rad/s, standard deviation
    torque_noise: Parameter = 0.0  # Nm, standard deviation
    response: Parameter = 1.0  # fraction of a commanded torque change that is applied per period
    push: Callable[[float], Array] | None = None  # time in s -> (n,) Nm on the driven joint
    encoder_step: float = 0.0  # rad; measured angles are multiples of it
    stale_rate: Parameter = 0.0  # probability that a sample repeats the previous one
    clock_jitter: float = 0.0  # s, maximum error of a time stamp
    overrun_rate: float = 0.0  # probability that a control period takes 4 to 9 ms


HARDWARE_FAULTS = Faults(1, velocity_noise=0.12, encoder_step=ENCODER_STEP, overrun_rate=0.002)


class ControlStep(NamedTuple):
    """One control period of n robots."""

    t: float  # s
    state: Array  # (n, 4) at t
    torque: Array  # (n, 2) Nm, applied from t
    next_state: Array  # (n, 4)


def simulate_scored_episodes(
    controller: Controller, leaderboard: Leaderboard, seed: int = 0
) -> Iterator[ControlStep]:
    """Yield each step of the episodes that `leaderboard` scores: one, or 32 if it has resets."""
    if leaderboard.rules.has_resets:
        return simulate_with_resets(controller, leaderboard.model, sample_reset_schedule(seed))
    faults = HARDWARE_FAULTS if leaderboard.rules.has_hardware_sensors else Faults()
    return simulate(controller, leaderboard.model, np.zeros((1, 4)), faults, seed)


def simulate(
    controller: Controller,
    plant: DoublePendulum,
    initial_state: Array,
    faults: Faults | None = None,
    seed: int | np.random.Generator = 0,
    duration: float = 10.0,
) -> Iterator[ControlStep]:
    """Yield each step of `controller` on `plant`, from (n, 4) `initial_state` for `duration` s.

    `seed` determines the random `faults`. The state of a robot that diverges becomes NaN.
    """
    faults = faults or Faults()
    rng = np.random.default_rng(seed)
    n = len(initial_state)
    state = initial_state.astype(float)
    sensors = Sensors(state, faults, rng)
    torque = np.zeros((n, 2))
    response = np.reshape(faults.response, (-1, 1))
    controller.reset(n)

    step_count = round(duration / CONTROL_PERIOD)
    is_overrun = rng.random(step_count) < faults.overrun_rate
    periods = np.where(is_overrun, rng.uniform(0.004, 0.009, step_count), CONTROL_PERIOD)
    times = np.round(periods.cumsum() - periods, 9)
    time_stamps = times + rng.uniform(-1, 1, step_count) * faults.clock_jitter
    for step in range(np.searchsorted(times, duration)):
        with np.errstate(all="ignore"):  # Divergence is an expected result of some faults.
            measured = sensors.measure(state, step)
            command = get_controller_torque(controller, plant, measured, time_stamps[step])
            torque = torque + response * (command - torque)
            torque[:, plant.joint] += faults.torque_noise * rng.standard_normal(n)
            torque = saturate(torque, plant.torque_limits)
            push = plant.on_both_joints(faults.push(times[step]), n) if faults.push else 0
            next_state = plant.step(state, torque + push, periods[step])
            is_bounded = abs(next_state[:, 2]) + abs(next_state[:, 3]) < 1e4
            next_state[~is_bounded] = np.nan
        yield ControlStep(times[step], state, torque, next_state)
        state = next_state


class Sensors:
    """Applies the sensor `faults` to the states of n robots that start in (n, 4) `state`."""

    def __init__(self, state: Array, faults: Faults, rng: np.random.Generator) -> None:
        self.faults = faults
        self.rng = rng
        self.delay = np.asarray(faults.delay, dtype=int)
        self.ring_buffer = np.tile(state, (self.delay.max() + 1, 1, 1))  # the latest true states
        self.rows = np.arange(len(state))
        self.previous_sample = state

    def measure(self, state: Array, step: int) -> Array:
        """Return the (n, 4) measurement of the true `state`, at control period number `step`."""
        faults = self.faults
        n = len(state)
        self.ring_buffer[step % len(self.ring_buffer)] = state
        sample = self.ring_buffer[(step - self.delay) % len(self.ring_buffer), self.rows]
        sample[np.isnan(sample)] = 0  # The controller never sees a diverged robot's NaN.
        sample[:, 2:] += (faults.velocity_noise * self.rng.standard_normal((2, n))).T
        if faults.encoder_step:
            sample[:, :2] = np.rint(sample[:, :2] / faults.encoder_step) * faults.encoder_step
        if np.any(faults.stale_rate):
            is_stale = self.rng.random(n) < faults.stale_rate
            sample[is_stale] = self.previous_sample[is_stale]
            self.previous_sample = sample.copy()
        return sample


def get_controller_torque(
    controller: Controller, plant: DoublePendulum, measured: Array, t: float
) -> Array:
    """Return the validated (n, 2) torques in Nm for the (n, 4) `measured` states at `t` s."""
    torque = plant.on_both_joints(controller(measured, t), len(measured))
    if not np.isfinite(torque).all():
        raise ValueError(f"the controller returned a torque that is not finite, at t = {t:.3f} s")
    return torque


def collect_trajectories(steps: Iterable[ControlStep]) -> list[Trajectory]:
    """Consume the `steps` of a simulation, and return one trajectory per robot."""
    times, states, torques, _ = zip(*steps, strict=True)
    by_robot = zip(np.stack(states, axis=1), np.stack(torques, axis=1), strict=True)
    return [Trajectory(np.array(times), state, torque) for state, torque in by_robot]


# Benchmark v3, in which a PID controller repeatedly moves the arm to random angles

RESET_TIMES = np.linspace(3.75, 56.25, 15)  # s, nominal start times
MAX_RESET_SHIFT = 1.0  # s, by which a reset can be early or late
RESET_DURATION = 0.2  # s


class ResetSchedule(NamedTuple):
    """The resets of n robots. They share the times, since one call controls the whole batch."""

    times: Array  # (15,) s
    targets: Array  # (15, n, 2) rad


def sample_reset_schedule(seed: int = 0, n: int = 32) -> ResetSchedule:
    """Return the random schedule of `seed`, for `n` robots."""
    rng = np.random.default_rng(seed)
    times = RESET_TIMES + MAX_RESET_SHIFT * rng.uniform(-1, 1, len(RESET_TIMES))
    return ResetSchedule(times, rng.uniform(-np.pi, np.pi, (len(times), n, 2)))


def simulate_with_resets(
    controller: Controller, plant: DoublePendulum, schedule: ResetSchedule, duration: float = 60.0
) -> Iterator[ControlStep]:
    """Yield each step of `duration` s from hanging. `controller` is not called during a reset."""
    n = schedule.targets.shape[1]
    state = np.zeros((n, 4))
    pid = ResetPIDController(plant)
    controller.reset(n)
    t = 0.0  # A running sum, as in the official code: its rounding makes resets 100 or 101 steps.
    reset_count = 0
    reset_start_time = -np.inf
    for _ in range(round(duration / CONTROL_PERIOD)):
        if reset_count < len(schedule.times) and t >= schedule.times[reset_count]:
            reset_count += 1
            reset_start_time = t
        if t - reset_start_time <= RESET_DURATION:
            torque = pid.compute_torque(state, schedule.targets[reset_count - 1])
        else:
            command = get_controller_torque(controller, plant, np.nan_to_num(state), t)
            torque = saturate(command, plant.torque_limits)
        with np.errstate(all="ignore"):  # Divergence gives a score of 0.
            next_state = plant.step(state, torque)
        yield ControlStep(t, state, torque, next_state)
        state = next_state
        t += CONTROL_PERIOD


class ResetPIDController:
    """The official PID controller of the resets. Its state persists from one reset to the next."""

    def __init__(self, plant: DoublePendulum) -> None:
        self.plant = plant
        self.call_count = 0
        self.error_sum = np.zeros(2)
        self.previous_error = np.zeros(2)

    def compute_torque(self, state: Array, target: Array) -> Array:
        """Return (n, 2) torques in Nm that move (n, 4) states to the (n, 2) `target` angles."""
        limit = self.plant.max_torque
        error = target - state[:, :2]  # not wrapped, so it includes the arm's full turns
        self.call_count += 1
        self.error_sum = self.error_sum + error
        derivative = (error - self.previous_error) / 0.001 if self.call_count > 2 else 0
        self.previous_error = error
        pid = (10 * error + 1e-4 * self.error_sum + derivative) * limit / 6  # gains for 6 Nm
        gravity = np.column_stack(self.plant.compute_gravity_torques(state[:, 0], state[:, 1]))
        return saturate(saturate(pid, limit) + gravity, limit)

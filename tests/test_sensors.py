"""The controller never drives a motor without measurements, and tolerates coarse clocks."""

from dataclasses import replace
from itertools import islice
from unittest.mock import Mock

import numpy as np
import pytest
from conftest import MINIMAL_OPTIONS, RecordingController
from numpy.testing import assert_allclose

import dqn
import lqr
from pendulum_rl import A0, C1_HARDWARE, GOAL
from realaigym.simulation import ENCODER_STEP, Faults, simulate
from swingup.controller import DQNController
from swingup.sensors import Clock, SensorMonitor

ALL_CHANNELS = [0, 1, 2, 3]


def run_episodes(controller, duration, channels=(), kind="nan", interval=(0, 0), resolution=None):
    """Return the times, states, torques and `sensor_fault` of 4 episodes from near hanging.

    During `interval`, the `channels` are NaN or frozen. Time stamps are multiples of `resolution`.
    """
    state = sample = np.random.default_rng(0).uniform(-0.1, 0.1, (4, 4))
    controller.reset(4)
    rows = []
    for t in np.arange(0, duration, 0.002):
        previous, sample = sample, state.copy()
        if interval[0] <= t < interval[1]:
            sample[:, channels] = np.nan if kind == "nan" else previous[:, channels]
        torque = controller(
            sample, 1.7e9 + (t + 0.001) // resolution * resolution if resolution else t
        )
        rows.append((t, state, torque, controller.sensor_fault))
        state = A0.step(state, torque)
    return map(np.array, zip(*rows, strict=True))


@pytest.fixture(params=[True, False], ids=["observer", "no observer"])
def controller(request, default_run):
    loaded = dqn.load(default_run)
    config = replace(loaded.config, observer=request.param)
    return DQNController.from_arrays(config, loaded.to_arrays())


@pytest.mark.parametrize("kind", ["nan", "frozen"])
def test_torque_is_zero_during_an_outage_and_control_resumes_after_it(controller, kind):
    t, state, torque, is_faulty = run_episodes(controller, 5, ALL_CHANNELS, kind, (0.6, 1.2))
    is_outage = (t > 0.75) & (t < 1.2)
    assert is_faulty[is_outage].all() and not torque[is_outage].any()
    assert not is_faulty[(t < 0.6) | (t > 1.21)].any()
    assert A0.is_upright(state[t > 4.5]).all()


@pytest.mark.parametrize("kind", ["nan", "frozen"])
def test_controller_balances_without_a_speed(controller, kind):
    t, state, _, is_faulty = run_episodes(controller, 3.5, [3], kind, (2, 9))
    assert A0.is_upright(state[t > 2]).all() and not is_faulty.any()


@pytest.mark.parametrize("kind", ["nan", "frozen"])
@pytest.mark.parametrize(
    "channels, start_time", [(ALL_CHANNELS, 2.0), ([1, 3], 2.0), ([0], 0.8), (ALL_CHANNELS, 0.002)]
)
def test_torque_stays_zero_without_an_angle(default_run, kind, channels, start_time):
    interval = start_time, 9
    t, _, torque, is_faulty = run_episodes(dqn.load(default_run), 2.4, channels, kind, interval)
    is_late = t > start_time + 0.15
    assert is_faulty[is_late].all() and not torque[is_late].any()


def test_controller_stays_balanced_on_the_integral_of_a_speed(default_run):
    t, state, _, is_faulty = run_episodes(dqn.load(default_run), 3.5, [0], "nan", (2, 9))
    assert A0.is_upright(state[t > 2]).all() and not is_faulty.any()


@pytest.mark.parametrize("resolution", [0.004, 0.0156])
def test_controller_balances_with_a_coarse_clock(default_run, resolution):
    t, state, _, is_faulty = run_episodes(dqn.load(default_run), 3, resolution=resolution)
    assert A0.is_upright(state[t > 2]).all() and not is_faulty.any()


@pytest.mark.parametrize(
    "period, resolution", [(0.002, 0.003), (0.002, 0.1), (0.001, 0.0156), (0.004, 0.0156)]
)
def test_clock_counts_repeated_stamps_once(period, resolution):
    clock = Clock()
    steps = [clock.advance(t // resolution * resolution) for t in np.arange(0, 2, period)]
    assert_allclose(steps[-100:], period, rtol=0.05)


@pytest.mark.parametrize("wrapper", [SensorMonitor, lqr.Observer])
def test_fault_stops_only_its_own_robot_and_both_of_its_motors(wrapper):
    monitor = wrapper(RecordingController(lambda states, t: np.ones((2, 2))), C1_HARDWARE)
    monitor.reset(2)
    assert monitor([GOAL, [np.nan] * 4], 0.0).tolist() == [[1, 1], [0, 0]]
    assert monitor.sensor_fault.tolist() == [False, True]


@pytest.mark.parametrize("torque, is_fault", [(0.3, False), (1.0, True)])
def test_constant_readings_are_a_fault_only_if_the_torque_exceeds_friction(torque, is_fault):
    monitor = SensorMonitor(RecordingController(lambda states, t: [torque]), C1_HARDWARE)
    for t in np.arange(0, 1, 0.002):
        monitor([GOAL + (0.01, 0, 0.012, 0)], t)
    assert monitor.sensor_fault == is_fault


def test_observer_clips_a_command_as_the_motor_does():
    controller = RecordingController(lambda states, t: np.full(1, 500 * np.cos(20 * t)))
    steps = simulate(lqr.Observer(controller, A0), A0, np.zeros((1, 4)), Faults())
    states = np.array([step.state for step in islice(steps, 500)])
    assert abs(np.array(controller.inputs) - states)[:, :, 2:].max() < 0.1


def test_first_call_and_call_after_a_gap_do_little_extra_work(short_evaluation, monkeypatch):
    controller = dqn.train(dqn.Config(**MINIMAL_OPTIONS | {"observer": True}))
    monkeypatch.setattr(lqr, "lqr", None)
    controller.Q.forward = Mock(wraps=controller.Q.forward)
    for t in 0.0, 1.0:
        controller(np.ones((1, 4)), t)
    assert controller.Q.forward.call_count == 4  # the initial torque and the action, twice


def test_new_controllers_need_no_reset_for_one_robot(minimal_run):
    hand_over = lqr.HandOver(RecordingController(lambda *_: [1.0]), lqr.Regulator(A0, 1, 1, 1, 1))
    for controller in dqn.load(minimal_run), hand_over, lqr.Observer(hand_over, A0):
        assert controller(np.zeros((1, 4)), 0.0).shape == (1,)
    with pytest.raises(ValueError, match=r"call reset\(n\)"):
        dqn.load(minimal_run)(np.zeros((3, 4)), 0.0)


def test_frozen_angles_are_detected_although_the_speeds_change(default_run):
    controller, rng = dqn.load(default_run), np.random.default_rng(0)
    for t in np.arange(0, 0.15, 0.002):
        torque = controller([[0.5, 0.2, *rng.normal(0, 0.1, 2)]], t)
    assert controller.sensor_fault and torque == 0


def test_fault_clears_when_samples_return_with_the_same_values():
    monitor = SensorMonitor(RecordingController(lambda states, t: [0.0]), A0)
    faults = []
    for t in np.arange(0, 0.4, 0.002):
        monitor(np.full((1, 4), np.nan if 0.05 < t < 0.25 else 0), t)
        faults.append(monitor.sensor_fault[0])
    assert faults[100] and not any(faults[130:])


def test_quantised_readings_of_a_balanced_arm_cause_no_fault(default_run):
    controller, state = dqn.load(default_run), GOAL + np.array([[0.01, 0, 0, 0]])
    resolution = np.array([ENCODER_STEP, ENCODER_STEP, 0.0244, 0.0244])
    for t in np.arange(0, 4, 0.002):
        state = A0.step(state, controller(np.rint(state / resolution) * resolution, t))
        assert not controller.sensor_fault


def test_repeated_initial_samples_help_to_estimate_a_long_delay(default_run):
    initial_states = np.random.default_rng(0).uniform(-0.001, 0.001, (60, 4))
    *_, step = simulate(dqn.load(default_run), A0, initial_states, Faults(delay=19), duration=4)
    assert A0.is_upright(step.state).sum() >= 58

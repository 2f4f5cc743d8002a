"""The trained controller, with sensor and clock faults."""

from dataclasses import replace
from itertools import islice

import numpy as np
import pytest
from conftest import RecordingController
from numpy.testing import assert_allclose

import dqn
import lqr
from pendulum_rl import A0, GOAL
from realaigym.scoring import is_balanced, score_trajectories
from realaigym.simulation import ENCODER_STEP, Faults, collect_trajectories, simulate
from swingup.controller import DQNController

EPISODE_COUNT = 8


@pytest.fixture
def controller(default_run):
    return dqn.load(default_run)


def run_episodes(controller, period=0.002, measure=None, gap_times=(0, 0), duration=4):
    """Return the fraction of episodes from near hanging that are upright for the last second.

    `measure(step, state, previous sample)` returns the sample. During `gap_times` there is no call.
    """
    state = sample = np.random.default_rng(0).uniform(-0.3, 0.3, (EPISODE_COUNT, 4))
    controller.reset(EPISODE_COUNT)
    is_upright = np.ones(EPISODE_COUNT, dtype=bool)
    for step, t in enumerate(np.arange(0, duration, period)):
        sample = measure(step, state, sample) if measure else state
        torque = (
            np.zeros(EPISODE_COUNT) if gap_times[0] < t < gap_times[1] else controller(sample, t)
        )
        assert (abs(torque) <= 6).all()
        state = A0.step(state, torque, period)
        if t > duration - 1:
            is_upright &= A0.is_upright(state)
    return is_upright.mean()


@pytest.mark.parametrize("frequency", [100, 250, 1000])
def test_controller_balances_at_other_rates_and_estimates_no_delay(controller, frequency):
    assert run_episodes(controller, 1 / frequency) == 1
    assert not controller.pipeline.delay.any()


@pytest.mark.parametrize("gap", [0.03, 0.3, 2])
def test_controller_recovers_after_a_gap_in_the_calls(controller, gap):
    assert run_episodes(controller, gap_times=(0.7, 0.7 + gap), duration=6 + gap) == 1


def replace_random_samples(probability, get_replacement):
    rng = np.random.default_rng(1)
    return lambda step, state, previous: np.where(
        rng.random((EPISODE_COUNT, 1)) < probability, get_replacement(previous), state
    )


@pytest.mark.parametrize(
    "measure",
    [
        lambda step, state, previous: previous if step % 2 else state,
        replace_random_samples(0.2, lambda previous: previous),
        replace_random_samples(0.2, lambda previous: np.nan),
        replace_random_samples(0.05, lambda previous: np.inf),
        lambda step, state, previous: np.column_stack([state[:, :2] % (2 * np.pi), state[:, 2:]]),
    ],
    ids=["250 Hz", "repeated", "NaN", "infinite", "wrapped"],
)
def test_controller_balances_with_stale_and_invalid_samples(controller, measure):
    assert run_episodes(controller, measure=measure) == 1


@pytest.mark.parametrize(
    "faults", [Faults(clock_jitter=0.0005), Faults(encoder_step=ENCODER_STEP, velocity_noise=0.12)]
)
def test_torque_is_smooth_with_clock_jitter_and_encoder_steps(controller, faults):
    trajectories = collect_trajectories(
        simulate(controller, A0, np.zeros((EPISODE_COUNT, 4)), faults, duration=5)
    )
    results = score_trajectories(trajectories, controller.board)
    assert all(is_balanced(trajectory, A0) for trajectory in trajectories)
    assert results["torque_smoothness"] < 0.1
    assert not controller.pipeline.delay.any()


@pytest.mark.parametrize("observer", [True, False])
def test_torque_is_finite_and_within_the_limit_for_any_input(controller, observer):
    config = replace(controller.config, observer=observer)
    controller = DQNController.from_arrays(config, controller.to_arrays())
    rng = np.random.default_rng(0)
    controller.reset(50)
    states = np.zeros((50, 4))
    t = 0
    for step in range(1500):
        if step % 7 == 0:
            states[:, 2:] = rng.normal(size=(50, 2)) * 10 ** rng.uniform(-1, 3, (50, 1))
        dt = rng.choice([0.002, 0.04, 0, -0.001, 30, -5], p=[0.3, 0.66, 0.01, 0.02, 0.005, 0.005])
        t += dt
        states[:, :2] += states[:, 2:] * min(abs(dt), 0.04)
        outliers = rng.choice([np.nan, np.inf, -1e300, 1e5, 999], states.shape)
        measured = np.where(rng.random(states.shape) < 0.01, outliers, states)
        assert (abs(controller(measured, np.nan if step % 97 == 0 else t)) <= 6).all()


def test_controller_brakes_above_the_speed_limit(controller):
    initial_state = np.array([[0, 0, 60, 0], [0, 0, -90, 0.0]])
    controller.Q.theta[:] = 0
    controller.Q.get_layers()[-1][1][1] = 1  # a policy with a constant direction
    speeds = np.array([step.state[:, 2] for step in simulate(controller, A0, initial_state)])
    assert abs(speeds[-500:]).mean(axis=0).max() < 1.2 * controller.task.SPEED_LIMIT


def test_controller_swings_up_again_after_a_push(controller):
    push = Faults(push=lambda t: np.array([12.0 * (0.5 < t < 0.65)]))
    (trajectory,) = collect_trajectories(simulate(controller, A0, GOAL[None], push, duration=6))
    assert A0.compute_tip_height(trajectory.state).min() < 0
    assert is_balanced(trajectory, A0)


def test_controller_rejects_states_of_the_wrong_shape(controller):
    controller.reset(2)
    with pytest.raises(ValueError, match=r"\(2, 4\), got \(4,\)"):
        controller(np.zeros(4), 0)


def test_observer_estimates_the_delay_and_the_current_state():
    controller = RecordingController(lambda x, t: np.full(len(x), 2 * np.cos(25 * t)))
    observer = lqr.Observer(controller, A0, 24)
    steps = simulate(observer, A0, np.zeros((3, 4)), Faults(np.array([0, 7, 20]), 0.1))
    state = list(islice(steps, 1000))[-1].state
    assert observer.delay.tolist() == [0, 7, 20]
    assert_allclose(controller.inputs[-1], state, atol=0.1)


def test_observer_reduces_the_speed_noise():
    controller = RecordingController(lambda x, t: np.full(len(x), np.cos(6 * t)))
    faults = Faults(velocity_noise=0.3, encoder_step=ENCODER_STEP)
    steps = simulate(lqr.Observer(controller, A0), replace(A0, m2=0.65), np.zeros((1, 4)), faults)
    states = np.array([step.state for step in islice(steps, 1000)])
    assert (np.array(controller.inputs) - states)[100:, :, 2:].std() < 0.1

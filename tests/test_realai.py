"""The closed-loop simulation and the leaderboards' rules."""

import json
from dataclasses import replace
from itertools import islice

import numpy as np
import pytest
from conftest import MINIMAL_OPTIONS, RecordingController
from numpy.testing import assert_allclose

import dqn
import lqr
import realai
from pendulum_rl import A0, C1, GOAL, MODELS, Trajectory, compute_goal_error, wrap_angle
from realaigym import robustness, simulation
from realaigym.leaderboards import RULES, get_leaderboard
from realaigym.scoring import compute_criteria, score_trajectories
from realaigym.simulation import ControlStep, Faults, ResetSchedule, collect_trajectories, simulate

V1 = get_leaderboard("pendubot", "v1")
THREE_ROWS = Trajectory(
    np.array([0.0, 2, 10]),
    np.array([[0, 0, 1.5, 0.5], [3.1, 0, 0, 0], [3.1, 0, 0, 0]]),
    np.array([[2.0, 0], [-1, 0], [0, 0]]),
)


def create_constant_controller(torque):
    return RecordingController(lambda states, t: torque)


def test_criteria_match_a_manual_calculation():
    result = score_trajectories([THREE_ROWS], V1)
    assert_allclose([result[name] for name in V1.rules.criteria], [2, 2, 6.2, 12, 16, 2, 5])
    expected = 1 - 0.04 - 1 / 30 - 0.0062 - 0.02 - 1 / 225 - 1 / 30 - 0.001
    assert result["score"] == pytest.approx(expected)
    assert compute_criteria(THREE_ROWS, A0)["uptime"] == 10  # each row counts the time before it


@pytest.mark.parametrize(
    "benchmark_name, criteria, score",
    [
        ("v1", [1.098, 2.8199986, 9.8082034, 1.2688701, 2.2689469, 0.0566728, 242.43599], 0.869055),
        ("v2", [1.152, 7.6739736, 2.3595314, 0.007146587, 62.072620], 0.682378),
        ("v2-hardware", [1.3721066, 11.691983, 9.2470576, 0.5364321, 84.220684], 0.596421),
        ("v3", [45], 0.75),
    ],
)
def test_published_criteria_give_their_published_score(benchmark_name, criteria, score):
    rules = RULES[benchmark_name]
    values = dict(zip(rules.criteria, criteria, strict=True))
    assert rules.compute_score(values) == pytest.approx(score, abs=1e-6)


def test_passing_the_top_at_the_end_scores_but_is_not_balanced():
    states = np.zeros((5000, 4))
    states[-50:] = GOAL
    result = score_trajectories(
        [Trajectory(np.arange(5000) * 0.002, states, np.zeros((5000, 2)))], V1
    )
    assert result["score"] > 0
    assert not result["balanced"]


@pytest.mark.parametrize(
    "changes, faults, q1",
    [
        ({}, {}, 3.310442360854349),
        ({"Ir": 1e-4}, {}, 3.354501620711257),
        ({"b2": -0.01}, {}, 3.302914892696491),
        ({"cf1": 0.2}, {}, 3.3063740179063896),
        ({"m2": A0.m2 * 1.25}, {}, 3.296619856788812),
        ({"r2": A0.r2 * 0.9}, {}, 3.3216629927393173),
        ({}, {"response": 0.1}, 3.3102590270998062),
        ({}, {"response": 1.5}, 3.3104242627186613),
        ({}, {"delay": 5}, 3.3065555385395666),
    ],
)
def test_closed_loop_matches_the_official_harness(changes, faults, q1):
    K = lqr.Regulator(A0, 1.92, 0.3, 0.82, take_over=1).K[0]
    controller = RecordingController(lambda x, t: -compute_goal_error(x) @ K)
    initial_state = GOAL + np.array([[0.1, -0.05, 0, 0]])
    steps = simulate(controller, replace(A0, **changes), initial_state, Faults(**faults))
    assert list(islice(steps, 100))[-1].next_state[0, 0] == pytest.approx(q1, abs=1e-10)


def sample_official_schedule(seed):
    legacy = np.random.RandomState(seed)
    targets = legacy.uniform(0, 2 * np.pi, (151, 4))[:15, None, :2] - np.pi
    return ResetSchedule(simulation.RESET_TIMES + 2 * (legacy.rand(15) - 0.5), targets)


@pytest.fixture(scope="module")
def damped_v3_run():
    damper = RecordingController(lambda x, t: -0.5 * x[:, 2])
    steps = list(
        islice(simulation.simulate_with_resets(damper, C1, sample_official_schedule(1)), 6001)
    )
    return steps, len(damper.inputs)


def test_v3_matches_the_official_harness_through_three_resets(damped_v3_run):
    steps, call_count = damped_v3_run
    expected = [-1.0044442240766482, -0.49492847228111536, -8.938306076820497, 29.166252773376844]
    assert_allclose(steps[6000].state[0], expected, rtol=0, atol=1e-9)
    assert call_count == 6001 - 101 - 100 - 100


def test_v3_matches_the_reference_states(damped_v3_run, reference_directory):
    for step, state in json.loads((reference_directory / "expected.json").read_text())["v3"][
        "states"
    ].items():
        assert_allclose(damped_v3_run[0][int(step)].state[0], state, rtol=0, atol=1e-9)


def test_v3_scores_any_controller_over_32_episodes(monkeypatch):
    batch_sizes = []
    original = simulation.simulate_with_resets
    monkeypatch.setattr(
        simulation, "simulate_with_resets", lambda *args: islice(original(*args), 3000)
    )
    controller = RecordingController(lambda x, t: batch_sizes.append(len(x)) or np.full(len(x), 3))
    assert realai.performance(controller, benchmark="v3")["uptime"] > 0
    assert min(batch_sizes) >= 32


def test_sensor_and_clock_faults_have_their_configured_magnitude():
    times = []
    controller = RecordingController(lambda x, t: times.append(t) or np.ones(len(x)))
    faults = Faults(encoder_step=0.01, stale_rate=0.2, clock_jitter=0.0005, overrun_rate=0.01)
    (trajectory,) = collect_trajectories(simulate(controller, A0, np.ones((1, 4)), faults))
    samples = np.concatenate(controller.inputs)
    assert_allclose(samples[1:, :2] * 100, np.rint(samples[1:, :2] * 100), atol=1e-9)
    assert (samples[1:] == samples[:-1]).all(axis=1).mean() == pytest.approx(0.2, abs=0.02)
    assert 0.0004 < abs(times - trajectory.time).max() <= 0.0005
    assert (np.diff(trajectory.time) > 0.0039).mean() == pytest.approx(0.01, abs=0.005)


@pytest.mark.parametrize("benchmark_name, episode_count", [("v1", 672), ("v2", 722)])
def test_suite_has_the_official_episode_count(benchmark_name, episode_count):
    suite = robustness.create_suite(get_leaderboard("acrobot", benchmark_name))
    assert sum(len(sweep.values) * sweep.repeats for sweep in suite.values()) == episode_count


def test_category_rates_need_a_majority_of_the_repeats():
    sweeps = {
        "m2": robustness.Sweep("model", np.zeros(3)),
        "noise": robustness.Sweep("noise", np.zeros(2), repeats=10),
    }
    fault = np.array(["m2"] * 3 + ["noise"] * 20)
    success = np.concatenate([[True] * 3, np.arange(10) < 6, np.arange(10) < 5])
    _, categories, _ = robustness.aggregate_success_rates(sweeps, fault, success)
    assert categories == {"model": 1, "noise": 0.5}


def test_v1_succeeds_at_any_step_and_v2_only_at_the_last():
    def generate_steps(step_at_goal):
        for step in range(5000):
            yield ControlStep(0.002 * step, None, None, GOAL[None] * (step == step_at_goal))

    v2 = get_leaderboard("pendubot", "v2")
    successes = [
        robustness.check_success(generate_steps(step), leaderboard)[0]
        for leaderboard in (V1, v2)
        for step in (9, 4999)
    ]
    assert successes == [True, True, False, True]


def test_pushes_are_three_pulses_on_the_selected_robots_only():
    push = robustness.sample_pushes(np.random.default_rng(0), np.arange(20) > 0)
    magnitude = abs(np.array([push(t) for t in np.arange(0, 10, 0.005)]))
    peaks = (
        (magnitude[1:-1] > magnitude[:-2])
        & (magnitude[1:-1] > magnitude[2:])
        & (magnitude[1:-1] > 0.4)
    )
    assert peaks.sum(axis=0).tolist() == [0] + [3] * 19
    assert magnitude.max() <= 5


def test_diverging_robot_does_not_affect_the_others():
    initial_state = np.tile(GOAL + (0, 0.01, 0, 0), (2, 1))
    stable, diverging = (
        list(
            simulate(
                create_constant_controller(np.zeros(2)),
                replace(A0, b2=np.array([0, b2])),
                initial_state,
                duration=2,
            )
        )
        for b2 in (0.0, -5.0)
    )
    assert np.array_equal(stable[-1].state[0], diverging[-1].state[0])
    assert robustness.check_success(diverging, V1)[0].tolist() == [True, False]


def test_controller_torques_are_validated():
    column, flat = (
        realai.performance(create_constant_controller(np.ones(shape))) for shape in ((1, 1), (1,))
    )
    assert column == flat
    with pytest.raises(ValueError, match="controller returned a torque that is not finite"):
        realai.performance(create_constant_controller(np.array([np.nan])))
    with pytest.raises(ValueError, match=r"\(672,\), got \(1,\)"):
        realai.robustness(create_constant_controller(np.ones(1)))


def test_passive_joint_torque_is_clipped_to_its_motor_limit():
    for benchmark_name, limit in ("v2", 0), ("v2-hardware", 0.5):
        steps = simulate(
            create_constant_controller(np.full((1, 2), 9)),
            MODELS["pendubot", benchmark_name],
            GOAL[None],
        )
        assert next(steps).torque.tolist() == [[6, limit]]


def resolve_leaderboard(controller, robot="", benchmark="", model=None):
    return realai.resolve_leaderboard(controller, robot, benchmark, model)


def test_trained_controller_is_scored_on_its_own_robot(short_evaluation):
    config = dqn.Config(robot="acrobot", benchmark="v2", model={"m1": 0.5}, **MINIMAL_OPTIONS)
    controller = dqn.train(config)
    assert resolve_leaderboard(controller) == ("acrobot", "v2", config.model)
    assert resolve_leaderboard(controller, benchmark="v1") == ("acrobot", "v1", config.model)
    assert resolve_leaderboard(controller, model={"m2": 0.61}).model == replace(
        config.model, m2=0.61
    )
    assert (
        resolve_leaderboard(controller, model=MODELS["acrobot", "v1"]).model
        == MODELS["acrobot", "v1"]
    )
    with pytest.raises(ValueError, match="drives the other joint"):
        resolve_leaderboard(controller, robot="pendubot")


def test_official_robot_keeps_its_links_under_other_rules(short_evaluation):
    controller = dqn.train(dqn.Config(benchmark="v2", **MINIMAL_OPTIONS))
    assert resolve_leaderboard(controller, benchmark="v1").model == C1
    assert (
        resolve_leaderboard(controller, benchmark="v2-hardware").model
        == MODELS["pendubot", "v2-hardware"]
    )
    wrapper = lqr.Observer(controller, C1)
    assert resolve_leaderboard(wrapper, benchmark="v2-hardware").model.has_friction
    with pytest.raises(ValueError, match="benchmark must be one of"):
        resolve_leaderboard(controller, benchmark="v3-hardware")


def test_hand_over_and_observer_are_scored_on_their_own_robot():
    model = MODELS["acrobot", "v1"]
    hand_over = lqr.HandOver(create_constant_controller(None), lqr.Regulator(model, 1, 1, 1, 1))
    assert (
        resolve_leaderboard(hand_over)
        == resolve_leaderboard(lqr.Observer(hand_over, model))
        == ("acrobot", "v1", model)
    )
    assert resolve_leaderboard(create_constant_controller(None), benchmark="v2").model == C1


@pytest.mark.parametrize(
    "peak, is_stopped", [((0, 0, 0, 19), False), ((0, 0, 0, -40), True), ((-13, 0, 0, 0), True)]
)
def test_safety_stop_clears_balanced_and_keeps_the_score(peak, is_stopped):
    states = np.concatenate([np.linspace(0, 1, 100)[:, None] * peak, np.tile(GOAL, (4900, 1))])
    states[:, :2] = wrap_angle(states[:, :2])
    trajectory = Trajectory(np.arange(5000) * 0.002, states, np.zeros((5000, 2)))
    result = score_trajectories([trajectory], get_leaderboard("pendubot", "v2-hardware"))
    assert result["score"] > 0.5
    assert (not result["balanced"]) == ("safety stop" in result["reason"]) == is_stopped
    assert result["peak_speed"] == abs(peak[3])
    assert result["peak_turns"] == pytest.approx(0.5 if peak[3] else 2.07, abs=0.5)
    assert score_trajectories([trajectory], get_leaderboard("pendubot", "v2"))["balanced"]


def test_robustness_is_the_mean_over_the_categories(monkeypatch):
    def pass_model_faults_only(steps, leaderboard):
        return np.arange(672) < 210, np.arange(672) < 420

    monkeypatch.setattr(robustness, "check_success", pass_model_faults_only)
    result = realai.robustness(create_constant_controller(None))
    assert (result["robustness"], result["robustness_held"]) == (0.2, 0.4)

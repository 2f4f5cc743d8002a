import json

import numpy as np
import pytest
from conftest import RecordingController, run_command
from numpy.testing import assert_allclose

import lqr
from pendulum_rl import A0, GOAL, MODELS

PAPER_REGULATOR = lqr.Regulator(A0, q_angle=1.92, q_speed=0.3, r=0.82, take_over=1, hand_back=10)


def test_gain_matches_the_published_gain():
    expected = [-28.13905582570123, -27.512668018665263, -6.635080727615941, -3.88609325293573]
    assert_allclose(PAPER_REGULATOR.K[0], expected, rtol=1e-8)


def test_gains_equal_the_reference_values(reference_directory):
    for case in json.loads((reference_directory / "expected.json").read_text())["lqr"]:
        A, B = lqr.linearise(MODELS[case["robot"], "v1"])
        K, S = lqr.lqr(A, B, np.diag(case["Q_diagonal"]), case["R"])
        assert_allclose(K[0], case["K"], rtol=1e-8)
        assert_allclose(S, case["S"], rtol=1e-8)


def test_cost_to_go_equals_the_simulated_cost():
    error = 0.01 * PAPER_REGULATOR.sample_level_set(np.random.default_rng(0), 3)
    state, cost = GOAL + error, 0
    for _ in range(4000):
        torque = PAPER_REGULATOR.compute_torque(state - GOAL)
        cost += 0.001 * ((state - GOAL) ** 2 @ (1.92, 1.92, 0.3, 0.3) + 0.82 * torque**2)
        state = A0.step(state, torque, 0.001)
    assert_allclose(PAPER_REGULATOR.compute_cost_to_go(error), 1e-4)
    assert_allclose(cost, 1e-4, rtol=0.05)


@pytest.mark.parametrize("key", MODELS)
def test_estimated_region_of_attraction_holds_for_new_states(key):
    regulator = lqr.Regulator(MODELS[key], **lqr.DEFAULTS[key])
    boundary = np.sqrt(regulator.take_over) * regulator.sample_level_set(
        np.random.default_rng(7), 100
    )
    inside, outside = regulator.check_convergence(np.vstack([boundary, 8 * boundary])).reshape(
        2, -1
    )
    assert inside.mean() > 0.9
    assert outside.mean() < 0.5


def test_estimated_region_is_larger_than_the_papers_proven_one():
    assert 0.5 < PAPER_REGULATOR.estimate_region_of_attraction() < 1


def test_hand_over_has_hysteresis():
    hand_over = lqr.HandOver(RecordingController(lambda x, t: np.array([0.123])), PAPER_REGULATOR)
    hand_over.reset(1)
    direction = PAPER_REGULATOR.sample_level_set(np.random.default_rng(0), 1)
    torques = [hand_over(GOAL + direction * level**0.5, 0) for level in (5, 0.5, 5, 11, 5)]
    assert [torque == 0.123 for torque in torques] == [True, False, False, True, True]


def test_blending_starts_at_the_swing_up_torque_and_decays():
    hand_over = lqr.HandOver(
        RecordingController(lambda x, t: np.ones(1)), PAPER_REGULATOR, blend=0.03
    )
    hand_over.reset(1)
    torques = [hand_over(GOAL[None], step * 0.002)[0] for step in range(16)]
    assert_allclose([torques[0], torques[15]], [1, np.exp(-1)])


def test_command_prints_gain_poles_and_region_for_any_model():
    flags = "--robot", "acrobot", "--benchmark", "v3"
    text = run_command("lqr.py", *flags).stdout
    assert all(word in text for word in ("gain K", "closed-loop poles", "region of attraction"))
    low_gravity_text = run_command("lqr.py", *flags, "--model", '{"g": 3.7}').stdout
    assert "gain K" in low_gravity_text and low_gravity_text != text


def test_command_takes_the_weights():
    text = run_command("lqr.py", "--q-angle", 1.92, "--q-speed", 0.3, "--r", 0.82).stdout
    assert "[[-28.1391 -27.5127  -6.6351  -3.8861]]" in text
    process = run_command("lqr.py", "--r", 0)
    assert (process.returncode, process.stdout) == (2, "") and "r must be" in process.stderr

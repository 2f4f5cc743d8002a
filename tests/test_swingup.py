"""The tasks, and what DQN learns from them."""

import json

import numpy as np
import pytest
from conftest import MINIMAL_OPTIONS
from numpy.testing import assert_allclose

import dqn
import realai
import swingup
from experiment import algorithms
from experiment.reports import PAPER_RESULTS, format_report
from pendulum_rl import GOAL, MODELS
from swingup import Step
from swingup.controller import DQNController
from swingup.task_registry import resolve_constants

HANGING = np.zeros(4)


def create_task(**flags):
    return swingup.make_task(dqn.Config(take_over=1, **flags))


def create_static_step(*states):
    """Return a step in which the states do not change, with no torque."""
    states = np.array(states)
    return Step(states, np.zeros(len(states)), np.zeros(len(states)), states)


def test_uptime_rewards_the_hand_over_more_than_staying_upright():
    uptime = create_task(benchmark="v3", gamma=0.9)
    reward, discount = uptime.outcome(create_static_step(GOAL, GOAL + (0, 0, 9, 0), HANGING))
    assert_allclose([reward, discount], [[1, 0.075, 0], [0, 1, 1]])


def test_uptime_network_is_mirror_symmetric():
    uptime = create_task(benchmark="v3")
    rng = np.random.default_rng(0)
    Q = uptime.network([9, 8, 2], rng)
    state = uptime.starts(rng, 20)
    q = Q(uptime.observe(state, np.zeros(20)))
    assert_allclose(Q(uptime.observe(-state, np.zeros(20))), q[:, ::-1], atol=1e-6)
    assert abs(q - q[:, ::-1]).max() > 0.1


def test_effort_rewards_only_the_lqr_region_and_terminates_there():
    assert_allclose(
        create_task().outcome(create_static_step(GOAL, -GOAL, HANGING)), [[1, 1, 0], [0, 0, 1]]
    )


def test_effort_matches_a_manual_calculation():
    smooth = create_task(dt=0.1)
    step = Step(np.zeros((1, 4)), np.array([-2.0]), np.array([10.0]), np.array([[0.3, 0.4, 0, 0]]))
    effort = 25 * smooth.SPEED_COST + 6 * smooth.POWER_COST + 4 * smooth.TORQUE_COST
    effort += 100 * smooth.RAMP_COST
    assert_allclose(smooth.outcome(step), [[0], [np.exp(-0.1 * effort)]])


def test_terminal_step_costs_the_lqr_cost_to_go():
    smooth = create_task()
    error = np.array([0.02, 0, 0, 0])
    terminal_cost = 0.02**2 * smooth.regulator.S[0, 0] + (0.02 * smooth.regulator.K[0, 0]) ** 2 / 2
    assert_allclose(
        smooth.outcome(create_static_step(GOAL + error))[0],
        np.exp(-smooth.CATCH_COST * terminal_cost),
    )


def test_actions_ramp_the_torque_up_to_its_limit():
    smooth = create_task(ramp=10, torque_limit=2)
    assert_allclose(smooth.actuate(np.array([0.5, 1.9]), np.array([-0.5, 1]), 0.04), [0.3, 2])


def test_paper_reward_reproduces_the_authors_code():
    paper = create_task(preset="paper")
    left, right = GOAL - (0.01, 0, 0, 0), GOAL + (0.01, 0, 0, 0)
    bent = np.array([np.pi - 0.9, 0.9, 0, 0])  # above 0.4 m only with the lengths swapped
    step = create_static_step(left, right, left + (0, 0, 0.4, 0), bent, HANGING)
    reward, discount = paper.outcome(step._replace(torque=np.array([5.0, 0, 0, 0, 0])))
    expected = [1100 - 0.0035, 100 - 0.001, 1100 - 0.001 - 0.01024, 100 - 16.2, -10 * np.pi**2]
    assert_allclose(reward, expected)
    assert (discount == 1).all()


@pytest.mark.parametrize("bonus", [-0.5, 0.5])
def test_reward_outside_the_inherited_value_bounds_is_rejected(bonus):
    class Shifted(swingup.Smooth):
        def outcome(self, step):
            reward, discount = super().outcome(step)
            return reward + bonus, discount

    with pytest.raises(ValueError, match="Shifted.VALUES"):
        dqn.train(dqn.Config(task=Shifted, take_over=1))


def test_truncation_keeps_the_discount_and_the_true_successor():
    env = swingup.SwingUpVectorEnv(create_task(preset="paper"), np.random.default_rng(0))
    env.episode_step[:] = env.task.HORIZON - 1
    env.state[:] = 1
    expected = env.task.observe(env.models.step(env.state, np.zeros(1), 0.01), None)
    successor, _, discount = env.step(np.array([4]))
    assert_allclose(successor, expected)
    assert discount == 1
    assert env.state[0, 0] <= 0.03  # a new episode
    assert_allclose(env.observation, env.task.observe(env.state, None))


def test_speed_near_the_safety_stop_terminates_without_reward():
    fast, slower = np.array([0, 0, 0, -19.0]), np.array([0, 0, 0, -15.0])
    assert_allclose(
        create_task(benchmark="v2-hardware").outcome(create_static_step(fast, slower)),
        [[0, 0], [0, 1]],
    )


def test_training_simulates_the_uncompensated_friction():
    friction = {"b1": 0.02, "b2": 0.003, "cf1": 0.1, "cf2": 0.01}
    models = create_task(model=friction).robots(np.random.default_rng(0), 10_000)
    means = [np.mean(getattr(models, name)) for name in friction]
    assert_allclose(means, [0.02, 0.003, -0.01, 0.01], atol=3e-4)


@pytest.mark.parametrize("robot", ["pendubot", "acrobot"])
@pytest.mark.parametrize("benchmark_name", ["v1", "v2", "v3"])
def test_each_leaderboard_trains_its_own_model(robot, benchmark_name):
    task = create_task(robot=robot, benchmark=benchmark_name, randomise=0)
    assert task.robots(None, 1) == MODELS[robot, benchmark_name]


def test_published_network_gives_the_papers_table_2(reference_directory):
    config = dqn.Config(preset="paper", take_over=swingup.Paper.RHO)
    with np.load(reference_directory / "paper_network.npz") as stored:
        controller = DQNController.from_arrays(config, stored)
    results = realai.performance(controller)
    for name, value in (PAPER_RESULTS | {"energy": 14.43}).items():
        if name != "robustness":
            assert round(results[name], len(str(value).split(".")[1])) == value
    controller.task.regulator.hand_back = (
        1.1 * swingup.Paper.RHO
    )  # the authors', for their Figure 2
    assert 0.19 <= realai.robustness(controller)["robustness"] <= 0.26


def test_default_run_exceeds_both_records(default_run):
    results = json.loads((default_run / "results.json").read_text())
    assert results["balanced"]
    assert results["score"] > 0.891
    assert results["robustness"] > 0.95
    assert results["combined_faults"] > 0.9


def test_loaded_controller_and_csv_reproduce_the_results(default_run):
    results = json.loads((default_run / "results.json").read_text())
    assert realai.performance(dqn.load(default_run)).items() <= results.items()
    file_result = realai.score_file(default_run / "trajectory.csv", "v1")
    assert file_result["score"] == pytest.approx(results["score"], abs=1e-12)


def test_best_of_the_later_epochs_is_selected(default_run):
    scores = np.genfromtxt(default_run / "history.csv", delimiter=",", names=True)["score"]
    score = json.loads((default_run / "results.json").read_text())["score"]
    assert score == pytest.approx(scores[5:].max(), abs=1e-5)


def test_plain_numpy_evaluates_the_stored_policy(default_run):
    controller = dqn.load(default_run)
    x = s = dqn.observe(controller.config, np.ones((1, 4)), np.ones(1))
    with np.load(default_run / "policy.npz", allow_pickle=False) as stored:
        for layer in 1, 2, 3:
            x = np.maximum(x @ stored[f"w{layer}"] + stored[f"b{layer}"], 0)
        q = (x @ stored["w4"] + stored["b4"]) @ stored["head"]
    assert_allclose(q, controller.Q(s), rtol=1e-5)
    assert len(dqn.action_levels(controller.config)) == q.size


def test_report_marks_a_policy_that_does_not_balance(default_run):
    results = json.loads((default_run / "results.json").read_text())
    assert "NOT BALANCED" not in format_report(results, dqn.Config())
    assert "NOT BALANCED" in format_report(results | {"balanced": False}, dqn.Config())


@pytest.mark.parametrize("robot, benchmark_name", MODELS)
def test_each_leaderboard_trains_briefly_and_controls_its_robot(
    short_evaluation, robot, benchmark_name
):
    options = dict(epochs=1, epoch_steps=60, take_over=1, observer=False)
    config = dqn.Config(robot=robot, benchmark=benchmark_name, **options)
    controller = dqn.train(config)
    initial_theta = algorithms.create_state(config).Q.theta
    assert abs(controller.Q.theta - initial_theta).max() > 1e-3
    controller.reset(1)
    torque = config.model.on_both_joints(controller(np.ones((1, 4)), 0.0), 1)[0]
    assert torque[config.model.joint] != 0
    assert (abs(torque) <= config.model.torque_limits).all()


def test_hardware_evaluation_reports_its_trials(short_evaluation):
    controller = dqn.train(dqn.Config(benchmark="v2-hardware", **MINIMAL_OPTIONS))
    results, _ = algorithms.evaluate_dqn(controller, controller.board)
    assert results["trials_held"] == 0 < results["trials_smoothness"]
    assert "simulation of the hardware" in format_report(results, controller.config)


@pytest.mark.parametrize("name", ["frugal", "unhurried", "cautious"])
def test_subclass_inherits_the_named_tasks_constants(name):
    class Custom(getattr(swingup, name.capitalize())):
        HORIZON = 7

    named, custom = (resolve_constants(dqn.Config(task=t, take_over=1)) for t in (name, Custom))
    assert custom == named | {"HORIZON": 7}
    assert named != resolve_constants(dqn.Config(take_over=1))

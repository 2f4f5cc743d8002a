"""Run directories of released formats load, evaluate, draw and resume.

tests/format1 and tests/format2 hold small runs as versions 0.1 and 0.2 wrote them, without their
figures. format2/uninterrupted has the policy that each stopped run reaches in version 0.2.
"""

import pickle
import shutil
from dataclasses import replace

import numpy as np
import pytest
from conftest import ROOT, compute_mean_return, compute_reference_td_target, run_command
from numpy.testing import assert_allclose

import actor_critic
import dqn
import experiment
import realai
import swingup
from experiment import algorithms, checkpoint, commands, figures, files, runs
from realaigym.simulation import collect_trajectories, simulate
from swingup import task_registry, training


@pytest.fixture
def released_runs(tmp_path, monkeypatch):
    for name in "format1", "format2":
        shutil.copytree(ROOT / "tests" / name, tmp_path / name)
    monkeypatch.syspath_prepend(ROOT / "tests" / "format2")  # for custom_task.py
    return tmp_path


@pytest.fixture
def stub_nominal_scores(monkeypatch):
    """No epoch of these runs balances, so every nominal score is 0."""
    monkeypatch.setattr(training, "compute_nominal_scores", lambda _, networks: [0] * len(networks))


def read_results(directory):
    return files.read_json(directory / "results.json")


def read_config(directory):
    return runs.read_config(files.read_json(directory / "config.json")["program"], directory)


def restore_state(directory):
    state = algorithms.create_state(read_config(directory))
    stored_config = files.read_json(directory / "config.json")
    checkpoint.restore_checkpoint(directory / "checkpoint.npz", state, stored_config)
    return state


def test_finished_format2_dqn_run_loads_with_the_same_torques(released_runs):
    """The episode is chaotic, so only its start is equal on every processor."""
    directory = released_runs / "format2" / "dqn"
    controller = pickle.loads(pickle.dumps(dqn.load(directory)))
    steps = simulate(controller, controller.config.model, np.zeros((1, 4)), duration=0.5)
    (trajectory,) = collect_trajectories(steps)
    expected = files.read_arrays(directory / "evaluation.npz")["torque"][:250]
    assert np.ptp(expected[:, 1]) > 0.1
    assert_allclose(trajectory.torque, expected, atol=0.01)


def test_finished_format1_dqn_run_loads_with_the_same_behaviour(released_runs):
    controller = pickle.loads(pickle.dumps(dqn.load(released_runs / "format1" / "dqn")))
    result = realai.performance(controller)
    expected = read_results(released_runs / "format1" / "dqn")
    for name in expected.keys() & {"max_torque", "energy", "torque_cost", "velocity_cost"}:
        assert result[name] == pytest.approx(expected[name], rel=1e-3)


@pytest.mark.parametrize("version", ["format1", "format2"])
def test_finished_actor_critic_run_loads_with_the_same_behaviour(released_runs, version):
    directory = released_runs / version / "actor_critic"
    mean_return = compute_mean_return(actor_critic.load(directory))
    assert mean_return == pytest.approx(read_results(directory)["mean_return"], abs=0.5)


@pytest.mark.parametrize("version", ["format1", "format2"])
@pytest.mark.parametrize("program", ["dqn", "actor_critic"])
def test_finished_run_reports_evaluates_and_draws_unchanged(
    released_runs, short_evaluation, capsys, version, program
):
    directory = released_runs / version / program
    before = {path: path.read_bytes() for path in directory.iterdir()}
    assert "this run" in run_command(f"{program}.py", "--resume", directory).stdout
    commands.report_evaluation(program, directory)
    assert "this run" in capsys.readouterr().out
    for name, write in figures.prepare_figures(directory).items():
        write(directory / name)
    assert (directory / "swingup.gif").exists()
    assert all(path.read_bytes() == content for path, content in before.items())


@pytest.mark.parametrize(
    "module, name, step",
    [
        (dqn, "dqn_stopped", 130),
        (dqn, "paper_stopped", 130),
        (actor_critic, "actor_critic_stopped", 300),
        (actor_critic, "blog_stopped", 3),
    ],
)
def test_stopped_format1_run_continues_from_its_checkpoint(
    released_runs, short_evaluation, module, name, step
):
    directory = released_runs / "format1" / name
    stored = files.read_arrays(directory / "checkpoint.npz")
    state = restore_state(directory)
    experiment.resume(module, directory)
    assert state.step == step < restore_state(directory).step
    if module is dqn:
        assert np.array_equal(state.Q.theta, stored["online.theta"])
        assert np.array_equal(state.replay.transitions.s[:, 0], stored["replay.rows"][:, 0])
        assert_allclose(state.replay.transitions.discount.max(), 1, atol=0.01)
        assert len(files.read_history(directory / "history.csv")["step"]) == 2
    else:
        assert np.array_equal(state.agent.theta, stored["agent.weights"][1].ravel())
    module.load(directory)
    assert (directory / "swingup.gif").exists()


@pytest.mark.parametrize(
    "name", ["dqn", "paper", "uptime", "custom", "format1", "actor_critic", "blog"]
)
def test_stopped_format2_run_reaches_the_uninterrupted_policy(
    released_runs, monkeypatch, stub_nominal_scores, name
):
    monkeypatch.setattr(dqn, "td_target", compute_reference_td_target)
    directory = released_runs / "format2" / f"{name}_stopped"
    config = read_config(directory)
    assert 0 < restore_state(directory).step < config.step_count
    runs.train_policy(config, directory)
    policy = files.read_arrays(directory / "policy.npz")
    expected = files.read_arrays(released_runs / "format2" / "uninterrupted" / f"{name}.npz")
    # Processors round differently. The batched actor-critic amplifies that within 100 episodes.
    if name != "actor_critic":
        for key in expected.keys() - {"format"}:
            assert_allclose(policy[key], expected[key], rtol=1e-3, atol=1e-4)
    if (finished := released_runs / "format2" / name).exists():
        history, expected = (files.read_history(d / "history.csv") for d in (directory, finished))
        assert_allclose(history["return"][:110], expected["return"][:110], rtol=1e-3)


@pytest.mark.parametrize("version", ["format1", "format2"])
def test_sweep_is_completed_and_compared(released_runs, version):
    results = experiment.resume_sweep(actor_critic, released_runs / version / "sweep")
    assert results["seed=0"]["mean_return"] != results["seed=1"]["mean_return"]
    assert run_command("plots.py", released_runs / version / "sweep").returncode == 0


def test_runs_of_all_formats_keep_their_constants_when_the_tables_change(
    released_runs, monkeypatch
):
    config = dqn.Config(robot="acrobot", benchmark="v2", take_over=1)
    runs.create_run("dqn", config, released_runs / "format3")
    monkeypatch.setattr(task_registry.TASKS["unhurried"], "TORQUE_COST", 9.0)
    monkeypatch.setattr(swingup.Frugal, "POWER_COST", 9.0)
    monkeypatch.setattr(swingup.Task, "ACTIONS", np.linspace(-1, 1, 9))
    monkeypatch.setattr(swingup.Effort, "VALUES", (0.0, 9.0))
    assert swingup.make_task(config).TORQUE_COST == 9

    for name, torque_cost, power_cost in [
        ("format1/dqn", 0.0067, 0.01675),
        ("format2/dqn", 0.075, 0.0167),
        ("format2/custom_stopped", 0.05, 0.03),
        ("format3", 0.075, 0.0167),
    ]:
        stored = read_config(released_runs / name)
        task = swingup.make_task(stored)
        assert_allclose([task.TORQUE_COST, task.POWER_COST], [torque_cost, power_cost], rtol=1e-3)
        assert task.VALUES == (0, 1)
        assert dqn.action_levels(stored)[5] == pytest.approx(0.1)
    assert swingup.make_task(replace(stored, task="frugal")).TORQUE_COST == 0.09

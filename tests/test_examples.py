"""Runs each script of examples/ briefly, and the documented calls of earlier releases."""

import pickle
import re
import shutil
from importlib import import_module

import numpy as np
import pytest
from conftest import MINIMAL_OPTIONS, ROOT, RecordingController, compute_energy_shaping_torque
from test_layout import FIVE_FILES, run_in_isolation

import dqn
import lqr
import realai
from pendulum_rl import A0, MODELS


@pytest.fixture
def import_example(tmp_path, monkeypatch):
    """A function that imports an example. Afterwards, that must have saved exactly one figure."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(ROOT / "examples")
    names = []

    def import_with_dependency(name, dependency="numpy"):
        pytest.importorskip(dependency)
        names.append(name)
        return import_module(name)

    yield import_with_dependency
    assert [path.stem for path in tmp_path.glob("*.png")] == names


def test_each_example_is_in_the_index_and_has_a_test():
    names = {path.stem for path in (ROOT / "examples").glob("*.py")}
    index = (ROOT / "docs" / "examples.md").read_text()
    assert set(re.findall(r"\(\.\./examples/(\w+)\.py\)", index)) == names
    assert all(any(test.startswith(f"test_{name}") for test in globals()) for name in names)


def test_pendubot_minimal_balances_with_only_the_five_files(tmp_path):
    shutil.copy(ROOT / "examples" / "pendubot_minimal.py", tmp_path)
    program = "import pendubot_minimal; pendubot_minimal.main()"
    assert run_in_isolation(tmp_path, FIVE_FILES, program).endswith("balanced: True\n")
    assert (tmp_path / "pendubot_minimal.png").exists()


def test_pendulum_comparison_swings_up_with_each_controller(import_example):
    returns = import_example("pendulum_comparison").main(epochs=4, episodes=400)
    assert returns["energy shaping and LQR"] == pytest.approx(-150.1, abs=0.1)
    assert returns["DQN"] > -250
    assert len(returns) == 4 and all(-500 < value < -137.6 for value in returns.values())


def test_dqn_gymnasium_learns_all_three_environments(import_example, monkeypatch):
    example = import_example("dqn_gymnasium", "gymnasium")
    monkeypatch.setitem(example.SETTINGS["CartPole-v1"][1], "epochs", 4)
    returns = example.main(seeds=[0], double=True)
    assert returns["CartPole-v1"] > 100  # Random actions give 22, -499 and 0.01.
    assert returns["Acrobot-v1"] > -120
    assert returns["FrozenLake-v1"] > 0.6

    batch = dqn.Batch(None, None, -1.0, np.array([1, 0]), np.ones((2, 1)))
    y = example.compute_double_target(lambda s: s * [1, 2], lambda s: s * [30, 10], batch, 0.9)
    assert y.tolist() == [8, -1]


def test_paper_table_gives_the_published_values(import_example, reference_directory):
    example = import_example("paper_table")
    results = example.main(reference_directory / "paper_network.pickle")
    assert (round(results["score"], 3), results["swingup_time"]) == (0.815, 1.95)
    assert 0.19 <= results["robustness"] <= 0.26
    with open("other.pickle", "wb") as file:
        pickle.dump(print, file)
    with pytest.raises(pickle.UnpicklingError, match="print is not part of a network"):
        example.main("other.pickle")


def test_paper_discount_factor_spins_more_at_the_higher_gamma(import_example):
    turns = import_example("paper_discount_factor").main(seeds=[0], steps=3000)
    assert turns[0.99][0] > max(turns[0.85][0], 5)


def test_paper_action_spacing_balances_with_both_spacings(import_example):
    rms_errors = import_example("paper_action_spacing").main(seeds=[0], epochs=8)
    assert max(rms_errors.values()) < 0.2  # A fallen arm has at least 0.56.
    assert rms_errors["logarithmic"] != rms_errors["linear"]


def test_blog_exploration_learns_more_slowly_with_more_noise(import_example):
    example = import_example("blog_exploration")
    returns = example.main(seeds=[0], episodes=300, schedules=[(1, 0.5), (50, 50)])
    assert returns[1, 0.5] > -500 > returns[50, 50]
    assert example.find_convergence_episode([-1000] * 100 + [0] * 100) == 136
    assert example.find_convergence_episode([-1000] * 100) == np.inf


def test_actor_critic_gymnasium_learns(import_example):
    assert import_example("actor_critic_gymnasium", "gymnasium").main(episodes=400) > -500


def test_custom_reward_straightens_the_arm(import_example):
    bends = import_example("custom_reward").main(epochs=1, epoch_steps=4000, observer=False)
    assert bends["Straight"] < bends["Smooth"]


def test_custom_robot_balances(import_example):
    result = import_example("custom_robot").main(epochs=4, epoch_steps=1000)
    assert result["balanced"]
    assert 0 < result["max_torque"] <= 0.4


def test_custom_controller_balances(import_example):
    result = import_example("custom_controller").main()
    assert result["balanced"]
    assert 0 < result["robustness"] < 1


def test_cluster_sweep_runs_each_setting(import_example):
    results = import_example("cluster_sweep", "distributed").main(seeds=[0], episodes=40)
    assert results["kernels=7,seed=0"]["mean_return"] != results["kernels=15,seed=0"]["mean_return"]


# Calls that only the examples of version 0.1 show


def test_regulator_without_take_over_can_be_benchmarked():
    model = MODELS["pendubot", "v1"]

    regulator = lqr.Regulator(model, **lqr.DEFAULTS["pendubot", "v1"])
    controller = lqr.HandOver(RecordingController(compute_energy_shaping_torque), regulator)
    result = realai.performance(controller, robot="pendubot", benchmark="v1")
    assert result["max_torque"] >= 3


def test_model_changes_keep_the_official_motor(short_evaluation):
    config = dqn.Config(model={"m2": 0.5, "l2": 0.22, "r2": 0.2, "I2": 0.024}, **MINIMAL_OPTIONS)
    controller = dqn.train(config)
    assert (controller.config.model.m2, controller.config.model.max_torque) == (0.5, 6)
    assert realai.performance(controller)["energy"] > 0


def test_loaded_controller_accepts_a_list_of_states(default_run):
    controller = dqn.load(default_run)
    controller.reset(1)
    x = np.zeros(4)
    for step in range(2000):
        torques = np.zeros(2)
        torques[controller.config.model.joint] = controller([x], step * 0.002)[0]
        x = A0.step(x[None], torques[None])[0]
    assert A0.compute_tip_height(x) > 0.99

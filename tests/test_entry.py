"""The leaderboard entry, against a mock of the official harness's base class."""

import runpy
import shutil
import sys
from types import ModuleType, SimpleNamespace

import numpy as np
import pytest
from conftest import MINIMAL_OPTIONS, ROOT

import dqn
from experiment import runs
from pendulum_rl import A0

MODULE = "double_pendulum.controller.abstract_controller"


class AbstractController:
    def __init__(self):
        self.log = []
        self.set_friction_compensation()

    def set_friction_compensation(self, damping=(0.0, 0.0), coulomb_fric=(0.0, 0.0)):
        self.friction_terms = [*damping, *coulomb_fric]

    def init(self):
        self.init_()

    def reset(self):
        self.reset_()

    def get_control_output(self, x, t=None):
        self.log.append(self.get_control_output_(x, t))
        return self.log[-1]


@pytest.fixture
def load_entry(tmp_path, monkeypatch):
    module = ModuleType(MODULE)
    module.AbstractController = AbstractController
    monkeypatch.setitem(sys.modules, MODULE, module)
    monkeypatch.delenv("PENDULUM_RL_RUN", raising=False)
    path = shutil.copy(ROOT / "leaderboard" / "con_pendulum_rl.py", tmp_path / "con_mine.py")
    return lambda: runpy.run_path(path)


def run_swing_up(get_torque):
    x = np.zeros(4)
    for step in range(2000):
        torque = get_torque(list(x), 0.002 * step)
        assert (torque.shape, torque.dtype, torque[1]) == ((2,), float, 0)
        x = A0.step(x[None], torque[None])[0]
    return x


def test_entry_balances_through_public_and_private_methods(load_entry, default_run, monkeypatch):
    monkeypatch.setenv("PENDULUM_RL_RUN", str(default_run))
    controller = load_entry()["controller"]
    assert isinstance(controller, AbstractController)
    controller.reset()
    controller.init()
    final_state = run_swing_up(controller.get_control_output)
    assert A0.compute_tip_height(final_state) > 0.99
    assert len(controller.log) == 2000

    controller.reset_()  # as v3 does
    assert np.array_equal(run_swing_up(controller.get_control_output_), final_state)
    controller.init_()
    assert A0.compute_tip_height(run_swing_up(lambda x, t: controller.get_control_output(x))) > 0.99


def test_entry_finds_an_adjacent_run_and_uses_its_file_name(load_entry, default_run, tmp_path):
    with pytest.raises(FileNotFoundError, match="PENDULUM_RL_RUN"):
        load_entry()
    shutil.copytree(default_run, tmp_path / "pendulum_rl_run")
    config = load_entry()["leaderboard_config"]
    assert config["csv_path"] == "mine/sim_swingup.csv"
    assert {"name", "simple_name", "readme_path", "username"} < config.keys()
    assert "," not in config["short_description"]
    assert (ROOT / "leaderboard" / config["readme_path"]).is_file()


def test_entry_defines_its_robot_and_rejects_another(load_entry, minimal_run, monkeypatch):
    monkeypatch.setenv("PENDULUM_RL_RUN", str(minimal_run))
    monkeypatch.setitem(sys.modules, "sim_parameters", SimpleNamespace(robot="pendubot"))
    entry = load_entry()
    assert (entry["robot"], entry["dt"]) == ("pendubot", 0.002)
    monkeypatch.setitem(sys.modules, "sim_parameters", SimpleNamespace(robot="acrobot"))
    with pytest.raises(ValueError, match="robot=pendubot, but this leaderboard has acrobot"):
        load_entry()


@pytest.mark.parametrize("benchmark_name, expected", [("v2-hardware", 0.0), ("v2", 0.1)])
def test_friction_is_compensated_once(
    load_entry, tmp_path, short_evaluation, benchmark_name, expected
):
    config = dqn.Config(benchmark=benchmark_name, **MINIMAL_OPTIONS)
    runs.train_policy(config, runs.create_run("dqn", config, tmp_path / "pendulum_rl_run"))
    controller = load_entry()["controller"]
    controller.set_friction_compensation(damping=[0.1, 0.1], coulomb_fric=[0.1, 0.1])
    assert controller.friction_terms == [expected] * 4


def test_copies_of_the_released_entry_find_the_names_that_they_use(minimal_run):
    agent = dqn.load(minimal_run)
    assert agent.board.model.on_both_joints(agent(np.zeros((1, 4)), 0.0), 1).shape == (1, 2)

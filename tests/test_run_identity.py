"""The validation of a run's code, its task's symmetry and its options."""

import json
from dataclasses import replace

import numpy as np
import pytest
from conftest import MINIMAL_OPTIONS, ROOT, compute_mean_return, run_command

import actor_critic
import dqn
import experiment
import swingup
from experiment import algorithms, files, runs
from swingup.networks import MirroredMLP


class Editable(swingup.Smooth):
    pass


class Noisy(swingup.Smooth):
    def observe(self, state, torque):
        inputs = super().observe(state, torque)
        return inputs + np.random.default_rng().normal(0, 0.01, inputs.shape)


class RarelyNoisy(swingup.Smooth):
    def observe(self, state, torque):
        is_received = np.random.default_rng().random((len(state), 1)) > 0.001
        return super().observe(state, torque) * is_received


class StateFromRobots(swingup.Uptime):
    def robots(self, rng, n):
        self.discounts = rng.uniform(0.9, 1, n)
        return super().robots(rng, n)

    def outcome(self, step):
        reward, discount = super().outcome(step)
        return reward, discount * self.discounts


class PerEnvironmentState(swingup.Uptime):
    def __init__(self, config):
        super().__init__(config)
        self.previous_torque = np.zeros(config.envs)

    def outcome(self, step):
        reward, discount = super().outcome(step)
        penalty = 0.01 * abs(step.torque - self.previous_torque)
        self.previous_torque = step.torque
        return reward, discount * np.exp(-penalty)


@pytest.fixture
def editable_run(tmp_path, short_evaluation):
    config = dqn.Config(task=Editable, **MINIMAL_OPTIONS)
    runs.train_policy(config, runs.create_run("dqn", config, tmp_path))
    return tmp_path


EDITS = {
    "observe": lambda self, *args: swingup.Smooth.observe(self, *args) * np.r_[0.5, 0.5, [1] * 8],
    "actuate": swingup.Task.actuate,
    "network": lambda self, sizes, rng: dqn.MLP.initialise(sizes, rng),
    "outcome": lambda self, step: np.multiply(swingup.Smooth.outcome(self, step), 0.999),
    "starts": swingup.Task.starts,
    "robots": lambda self, rng, n: self.model,
}


@pytest.mark.parametrize("method", ["observe", "actuate", "network"])
def test_load_refuses_an_edit_that_changes_the_policy(editable_run, monkeypatch, method):
    monkeypatch.setattr(Editable, method, EDITS[method])
    with pytest.raises(ValueError, match=f"`{method}` has changed") as error:
        dqn.load(editable_run)
    assert "delete" not in str(error.value)


@pytest.mark.parametrize("method", ["outcome", "starts", "robots"])
def test_edit_to_the_training_allows_load_but_not_resume(editable_run, monkeypatch, method):
    expected = dqn.load(editable_run)(np.ones((1, 4)), 0.0)
    monkeypatch.setattr(Editable, method, EDITS[method])
    assert dqn.load(editable_run)(np.ones((1, 4)), 0.0) == expected
    (editable_run / "policy.npz").unlink()
    with pytest.raises(ValueError, match=f"`{method}` has changed"):
        experiment.resume(dqn, editable_run)


def test_load_calls_no_training_method(editable_run, monkeypatch):
    for method in "outcome", "starts", "robots":
        monkeypatch.setattr(Editable, method, None)
    assert dqn.load(editable_run).config.width == 8


def test_loaded_config_keeps_a_given_take_over(editable_run):
    assert "catch_share" not in files.read_json(editable_run / "config.json")
    assert replace(dqn.load(editable_run).config, r=2).take_over == 1


def test_resume_refuses_another_target_function(editable_run, monkeypatch):
    (editable_run / "policy.npz").unlink()
    monkeypatch.setattr(dqn, "td_target", lambda Q, Q_target, batch, gamma: batch.r)
    with pytest.raises(ValueError, match="`td_target` has changed"):
        experiment.resume(dqn, editable_run)


def test_resume_uses_the_stored_constants_after_an_edit(editable_run, monkeypatch):
    expected = dqn.load(editable_run).Q.theta
    for name in "policy.npz", "checkpoint.npz":
        (editable_run / name).unlink()
    monkeypatch.setattr(Editable, "TORQUE_COST", 0.5)
    experiment.resume(dqn, editable_run)
    assert np.array_equal(dqn.load(editable_run).Q.theta, expected)


def test_load_refuses_edited_features(pendulum_run, monkeypatch):
    box = actor_critic.Box(np.array([-1, -1, -10.0]), np.array([1, 1, 10.0]))
    monkeypatch.setattr(actor_critic.PendulumEnv, "observation_space", box)
    with pytest.raises(ValueError, match="`features` has changed"):
        actor_critic.load(pendulum_run)


@pytest.mark.parametrize("task", [Noisy, RarelyNoisy, PerEnvironmentState, StateFromRobots])
def test_task_with_noise_or_state_trains_and_loads(tmp_path, short_evaluation, task):
    config = dqn.Config(task=task, **MINIMAL_OPTIONS)
    runs.train_policy(config, runs.create_run("dqn", config, tmp_path))
    assert type(dqn.load(tmp_path).task) is task


SWEEP_SCRIPT = """
import conftest, dqn, experiment, swingup
conftest.shorten_evaluation(setattr)
FACTOR = 1.0

class Mine(swingup.Smooth):
    def effort(self, step):
        return FACTOR * super().effort(step)

if __name__ == "__main__":
    class Guarded(swingup.Smooth):
        pass

    options = dict(task=Mine, **conftest.MINIMAL_OPTIONS)
    Mine.TORQUE_COST = 0.5
    experiment.run(dqn, dqn.Config(**options), "single")
    experiment.sweep(dqn, {"seed": [0]}, "constant", **options)
    FACTOR = 2.0
    print(experiment.sweep(dqn, {"seed": [0]}, "code", **options)["seed=0"]["error"])
    experiment.run(dqn, dqn.Config(**options | {"task": Guarded}), "guarded")
"""


def test_sweep_trains_the_same_as_a_single_run_or_fails(tmp_path):
    (tmp_path / "script.py").write_text(SWEEP_SCRIPT)
    process = run_command(tmp_path / "script.py", cwd=tmp_path)
    single, swept = (np.load(tmp_path / d / "policy.npz") for d in ("single", "constant/seed=0"))
    assert np.array_equal(single["w1"], swept["w1"])
    assert "`outcome` has changed" in process.stdout
    assert not (tmp_path / "code" / "seed=0" / "policy.npz").exists()
    assert "cannot import script:Guarded" in process.stderr
    assert not (tmp_path / "guarded").exists()


def test_run_refuses_a_local_class_before_training(tmp_path):
    class Local(swingup.Smooth):
        pass

    with pytest.raises(ValueError, match="top level of a file"):
        experiment.run(dqn, dqn.Config(task=Local, **MINIMAL_OPTIONS), tmp_path / "run")
    assert not (tmp_path / "run").exists()


# Symmetry


class PositiveTorque(swingup.Uptime):
    def outcome(self, step):
        return 1.0 * (step.torque > 0), np.zeros(len(step.torque))


class AsymmetricNearGoal(swingup.Uptime):
    def outcome(self, step):
        reward, discount = super().outcome(step)
        return reward * (step.torque > 0), discount


class AsymmetricActions(swingup.Uptime):
    ACTIONS = np.array([-0.5, 1.0])


class OddInput(swingup.Uptime):
    def observe(self, state, torque):
        return np.column_stack([super().observe(state, torque), state[:, 3] / 10])


class OffsetInput(swingup.Uptime):
    def observe(self, state, torque):
        return np.column_stack([super().observe(state, torque), 1 + state[:, 3] / 10])


@pytest.mark.parametrize(
    "task, signs",
    [
        ("uptime", (1, 1, 1, -1, -1, -1, -1, -1, 1)),
        (OddInput, (1, 1, 1, -1, -1, -1, -1, -1, 1, -1)),
        *((task, ()) for task in (AsymmetricNearGoal, AsymmetricActions, OffsetInput)),
    ],
)
def test_mirror_applies_only_to_a_symmetric_task(task, signs):
    config = dqn.Config(benchmark="v3", task=task, **MINIMAL_OPTIONS)
    controller = dqn.train(config)
    assert signs == controller.task.MIRROR_SIGNS
    assert isinstance(controller.Q, MirroredMLP) == bool(signs)


def test_uptime_subclass_learns_an_asymmetric_reward():
    options = MINIMAL_OPTIONS | {"epoch_steps": 150, "width": 32}
    controller = dqn.train(dqn.Config(benchmark="v3", task=PositiveTorque, **options))
    states = controller.task.starts(np.random.default_rng(0), 200)
    assert controller.Q(controller.task.observe(states, None)).argmax(axis=1).mean() > 0.95


def test_format2_run_of_an_asymmetric_task_keeps_its_mirror(tmp_path):
    stored = files.read_json(ROOT / "tests" / "format2" / "uptime_stopped" / "config.json")
    files.write_json(tmp_path / "config.json", stored | {"task": f"{__name__}:PositiveTorque"})
    assert isinstance(algorithms.create_state(runs.read_config("dqn", tmp_path)).Q, MirroredMLP)


# Options


class FixedModel(swingup.Smooth):
    def robots(self, rng, n):
        return self.model


@pytest.mark.parametrize(
    "options, name",
    [
        (dict(benchmark="v3", ramp=1), "ramp"),
        (dict(task="effort", ramp=1), "ramp"),
        (dict(preset="paper", ramp=1), "ramp"),
        (dict(task=FixedModel, randomise=1), "randomise"),
        (dict(catch_share=0.9), "catch_share"),
    ],
)
def test_option_without_an_effect_is_refused(options, name):
    with pytest.raises(ValueError, match=f"{name} would have no effect"):
        dqn.Config(take_over=1, **options)


@pytest.mark.parametrize("ramp", [1e-3, 1, 1e6])
def test_option_with_an_effect_is_accepted(ramp):
    assert dqn.Config(benchmark="v3", task="smooth", ramp=ramp, take_over=1).ramp == ramp


def test_replace_estimates_take_over_again_unless_it_was_given():
    config = dqn.Config()
    assert replace(config, catch_share=0.99) == dqn.Config(catch_share=0.99) != config
    assert replace(replace(config, take_over=2), q_angle=3).take_over == 2
    with pytest.raises(ValueError, match="catch_share would have no effect"):
        replace(dqn.Config(take_over=2), catch_share=0.99)


@pytest.mark.parametrize(
    "module, change",
    [
        (dqn, {"preset": "paper"}),
        (actor_critic, {"preset": "blog"}),
        (actor_critic, {"loop": "one-step"}),
    ],
)
def test_replace_refuses_a_change_that_would_keep_other_defaults(module, change):
    with pytest.raises(ValueError, match="replace cannot change"):
        replace(module.Config(), **change)


def test_released_run_opens_with_options_that_are_now_refused(tmp_path):
    stored = json.loads((ROOT / "tests/format2/uptime_stopped/config.json").read_text())
    files.write_json(tmp_path / "config.json", stored | {"ramp": 1.0, "target_every": 999})
    runs.train_policy(runs.read_config("dqn", tmp_path), tmp_path)
    assert dqn.load(tmp_path).config.ramp == 1


@pytest.mark.parametrize(
    "options, min_return",
    [(dict(loop="one-step", episodes=400), -500), (dict(preset="blog", loop="batched"), -160)],
)
def test_each_loop_learns_with_the_other_presets_features(options, min_return):
    assert compute_mean_return(actor_critic.train(actor_critic.Config(**options))) > min_return

"""Robots other than the official ones."""

import json
import sys
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

import dqn
import realai
import swingup
from experiment import commands
from experiment.reports import format_report
from pendulum_rl import A0, C1_HARDWARE, MODELS
from realaigym.leaderboards import get_leaderboard

DESKTOP = dict(l1=0.1, l2=0.1, r1=0.1, r2=0.1, m1=0.1, m2=0.1, I1=0.001, I2=0.001, tl1=0.4)


def test_parameter_keys_name_the_torque_limits_by_joint():
    model = dqn.Config(robot="acrobot", model=dict(tl1=0.5, tl2=5, g=9.8, gr=9), take_over=1).model
    assert (model.max_torque, model.passive_torque, model.g, model.gr) == (5, 0.5, 9.8, 9)


def test_scaled_model_has_the_same_task():
    """Four times the length and three times the mass: twice as slow, and 12 times the torque."""
    factors = dict(l1=4, l2=4, r1=4, r2=4, m1=3, m2=3, I1=48, I2=48, max_torque=12)
    large_model = {
        name.replace("max_torque", "tl1"): getattr(A0, name) * k for name, k in factors.items()
    }
    outcomes = []
    for config in dqn.Config(), dqn.Config(model=large_model):
        env = swingup.SwingUpVectorEnv(swingup.make_task(config), np.random.default_rng(0))
        outcomes.append([env.step(np.arange(config.envs) % 9) for _ in range(3)][-1])
    assert config.dt == pytest.approx(2 * dqn.Config().dt)
    for official, scaled in zip(*outcomes, strict=True):
        assert np.mean(abs(official - scaled) < 0.02) > 0.97


def test_flags_keep_their_si_units():
    config = dqn.Config(model=DESKTOP, torque_limit=0.3, dt=0.01)
    assert_allclose([config.torque_limit, config.dt], [0.3, 0.01])


@pytest.mark.parametrize(
    "robot, model, cause",
    [
        ("pendubot", {"tl1": 0.2}, "tl1=.* is too low"),
        ("pendubot", {"cf1": 4}, "tl1=.* is too low"),
        ("pendubot", {"cf2": C1_HARDWARE.cf2}, "cannot stabilise.*passive joint has 0.12 Nm"),
        ("acrobot", {"cf1": C1_HARDWARE.cf1}, "cannot stabilise.*passive joint has 0.16 Nm"),
    ],
)
def test_infeasible_model_is_rejected_with_the_cause(robot, model, cause):
    with pytest.raises(ValueError, match=cause):
        dqn.Config(robot=robot, model=model)


def test_report_of_a_custom_model_omits_the_records(minimal_run):
    results = json.loads((minimal_run / "results.json").read_text())
    assert "record" in format_report(results, dqn.Config())
    text = format_report(results, dqn.Config(model={"m2": 0.5}))
    assert "record" not in text and "paper" not in text


YAML_TEXT = "# identified\nI1: 0.0319\nir: 6e-05\nM2: 0.63\ncf1: 0.16\ntl1: 10.0\ntl2: 10.0\n"
JSON_TEXT = '{"I1": 0.0319, "Ir": 6e-05, "m2": 0.63, "cf1": 0.16, "tl1": 10, "tl2": 10}'


@pytest.mark.parametrize("name, text", [("a.YML", YAML_TEXT), ("a.json", "\ufeff" + JSON_TEXT)])
@pytest.mark.parametrize("robot", ["pendubot", "acrobot"])
def test_parameter_file_gives_the_passive_joint_the_rules_limit(tmp_path, name, text, robot):
    (tmp_path / name).write_text(text, encoding="utf-8")
    changes = dict(I1=0.0319, Ir=6e-5, m2=0.63, cf1=0.16, max_torque=10, passive_torque=0.5)
    for path in tmp_path / name, str(tmp_path / name):
        assert get_leaderboard(robot, "v2", path).model == replace(MODELS[robot, "v2"], **changes)


@pytest.mark.parametrize("text", ["m2: [", "m2: 0,63", "- 1", "m2: true", ""])
def test_invalid_parameter_file_is_named_in_one_line(tmp_path, text):
    (tmp_path / "a.yml").write_text(text)
    with pytest.raises(ValueError, match=r"\Amodel: .*a\.yml[^\n]*\Z"):
        get_leaderboard("pendubot", "v1", tmp_path / "a.yml")


def test_yaml_file_without_pyyaml_names_the_package(monkeypatch):
    monkeypatch.setitem(sys.modules, "yaml", None)
    with pytest.raises(ValueError, match="pip install pyyaml"):
        get_leaderboard("pendubot", "v1", "a.yml")


def test_official_parameter_file_gives_the_hardware_model(reference_directory):
    model = get_leaderboard("pendubot", "v2", reference_directory / "model_parameters.yml").model
    assert model == replace(C1_HARDWARE, max_torque=10)


def test_evaluate_changes_the_robot_but_not_the_controller(
    minimal_run, tmp_path, short_evaluation, capsys
):
    (tmp_path / "heavy.json").write_text('{"m2": 0.7}')
    commands.report_evaluation("dqn", minimal_run, str(tmp_path / "heavy.json"))
    report = capsys.readouterr().out
    expected = realai.performance(dqn.load(minimal_run), model={"m2": 0.7})
    assert f"{expected['peak_speed']:.4g}" in report and "peak_turns" in report
    assert "custom model" in report and "record" not in report


@pytest.mark.parametrize("tl2, is_driven", [(0.5, True), (0, False)])
def test_report_says_when_a_second_motor_is_driven(minimal_run, tl2, is_driven):
    results = json.loads((minimal_run / "results.json").read_text())
    config = dqn.Config(model={"cf2": 0.01, "tl2": tl2}, take_over=1)
    assert ("second motor drives joint 2" in format_report(results, config)) == is_driven

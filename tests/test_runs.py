"""Run directories and invalid input."""

import json
import os
import re
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
from conftest import ROOT, run_command, start_python

import actor_critic
import dqn
import experiment
from experiment import commands, files, runs
from experiment.reports import format_report
from pendulum_rl import DoublePendulum

COMMON_FILES = {
    "config.json",
    "policy.npz",
    "checkpoint.npz",
    "history.csv",
    "results.json",
    ".lock",
}
COMMON_FILES |= {"evaluation.npz", "learning.png", "swingup.gif", "phase_plane.png"}


@pytest.fixture
def run_copy(tmp_path, pendulum_run):
    """A finished run that a test may modify."""
    return shutil.copytree(pendulum_run, tmp_path / "run")


def test_run_directories_have_all_files(minimal_run, pendulum_run):
    dqn_files = {"trajectory.csv", "trajectory.png", "robustness.png"}
    assert set(os.listdir(minimal_run)) == COMMON_FILES | dqn_files
    assert set(os.listdir(pendulum_run)) == COMMON_FILES


def test_evaluate_reproduces_the_results(pendulum_run):
    table = run_command("actor_critic.py", "--evaluate", pendulum_run).stdout
    results = files.read_json(pendulum_run / "results.json")
    assert table.strip() == format_report(results, actor_critic.Config())


def test_interrupt_during_evaluate_prints_one_line(minimal_run):
    script = (
        "import realai, signal, experiment.commands;"
        "signal.signal(2, signal.default_int_handler);"  # Background jobs ignore SIGINT.
        "realai.robustness = lambda *_: signal.raise_signal(2);"
        "experiment.commands.run_train_command('dqn')"
    )
    with start_python("-c", script, "--evaluate", minimal_run) as process:
        assert process.communicate()[1].count("\n") == 1
    assert process.returncode == 130


def test_second_writer_is_rejected(run_copy):
    (run_copy / "results.json").unlink()
    with files.lock_directory(run_copy):
        process = run_command("actor_critic.py", "--resume", run_copy)
    assert process.returncode == 2
    assert "in use by another run" in process.stderr


@pytest.mark.parametrize(
    "deleted",
    ["policy.npz", "results.json", "policy.npz checkpoint.npz", "results.json history.csv"],
)
def test_resume_rebuilds_deleted_files(run_copy, pendulum_run, short_evaluation, deleted):
    for name in deleted.split():
        (run_copy / name).unlink()
    results = experiment.resume(actor_critic, run_copy)
    assert results["mean_return"] == files.read_json(pendulum_run / "results.json")["mean_return"]
    assert set(os.listdir(run_copy)) == set(os.listdir(pendulum_run))


def test_empty_config_error_suggests_a_new_run(tmp_path):
    (tmp_path / "config.json").touch()
    process = run_command("actor_critic.py", "--resume", tmp_path)
    assert process.returncode == 2
    assert "start a new run" in process.stderr and "--resume" not in process.stderr


def test_checkpoint_is_rejected_after_a_config_edit(run_copy):
    (run_copy / "policy.npz").unlink()
    path = run_copy / "config.json"
    path.write_text(path.read_text().replace('"episodes": 2000', '"episodes": 1000'))
    with pytest.raises(ValueError, match="checkpoint.npz.*another config"):
        experiment.resume(actor_critic, run_copy)


def test_dataclasses_replace_changes_a_config():
    assert replace(dqn.Config(robot="acrobot"), seed=1) == dqn.Config(robot="acrobot", seed=1)


@pytest.mark.parametrize("args", [["plots.py", "run"], ["actor_critic.py", "--out", "new"]])
def test_full_disk_exits_with_1_and_leaves_all_files_intact(run_copy, args):
    before = {path: path.read_bytes() for path in run_copy.iterdir()}
    script = (
        "import resource, runpy, signal, sys; sys.argv.pop(0); "
        "signal.signal(signal.SIGXFSZ, signal.SIG_IGN); "
        "resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100)); "
        "runpy.run_path(sys.argv[0], run_name='__main__')"
    )
    process = subprocess.run(
        [sys.executable, "-B", "-c", script, ROOT / args[0], *args[1:]],
        cwd=run_copy.parent,
        env=os.environ | {"PYTHONPATH": str(ROOT)},
        capture_output=True,
        text=True,
    )
    assert (process.returncode, process.stderr.count("\n")) == (1, 1)
    assert "cannot write" in process.stderr
    assert {path: path.read_bytes() for path in run_copy.iterdir()} == before


def test_concurrent_runs_never_share_a_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with ThreadPoolExecutor(8) as pool:
        default_paths, same_path = (
            [
                pool.submit(runs.create_run_directory, "dqn", out, "config.json", {})
                for _ in range(8)
            ]
            for out in (None, "same")
        )
    assert len({future.result() for future in default_paths}) == 8
    assert sum(future.exception() is None for future in same_path) == 1


def test_nonempty_or_unwritable_out_is_rejected(pendulum_run):
    for out in pendulum_run, pendulum_run / "config.json" / "below":
        process = run_command("actor_critic.py", "--out", out)
        assert process.returncode == 2
        assert str(out) in process.stderr


@pytest.mark.parametrize("name", ["config.json", "policy.npz", "checkpoint.npz"])
@pytest.mark.parametrize("corruption", ["truncated", "other_program", "newer_format"])
def test_error_names_the_corrupt_file(run_copy, minimal_run, name, corruption):
    path = run_copy / name
    if corruption == "truncated":
        path.write_bytes(path.read_bytes()[:-30])
    elif corruption == "other_program":
        shutil.copy(minimal_run / name, path)
    elif name == "config.json":
        path.write_text(path.read_text().replace('"format": 3', '"format": 4'))
    else:
        np.savez(path, format=4)
    if name == "checkpoint.npz":
        (run_copy / "policy.npz").unlink()
    with pytest.raises(ValueError, match=name):
        experiment.resume(actor_critic, run_copy)


@pytest.mark.parametrize("module", [dqn, actor_critic])
def test_every_released_option_is_validated(module):
    released = files.read_json(ROOT / "tests" / "format2" / module.__name__ / "config.json")
    for name in released.keys() - {"format", "program"}:
        for value in -1, float("nan"), float("inf"), "invalid", [1]:
            with pytest.raises(ValueError, match=f"{name}( must|:)"):
                module.Config(**{name: value})


@pytest.mark.parametrize(
    "script, args, cause",
    [
        ("actor_critic.py", "--episodes 0", "episodes"),
        ("actor_critic.py", "--episodes 1.5", "episodes"),
        ("actor_critic.py", "--kernels 5000", "kernels"),
        ("actor_critic.py", "--sweep gamma=0.9,1.1", "gamma"),
        ("actor_critic.py", "--sweep gama=0.9", "gama"),
        ("actor_critic.py", "--sweep seed=1,2 --seed 3", "seed"),
        ("dqn.py", "--gamma null", "gamma"),
        ("dqn.py", "--buffer 900000000 --take-over 1", "buffer"),
        ("dqn.py", "--trials 0", "trials"),
        ("dqn.py", '--model {"l1":1e200}', "l1"),
        ("dqn.py", '--model {"joint":true}', "joint"),
        ("dqn.py", '--model {"I2":0.001}', "I2"),
        ("dqn.py", "--model {m2:0.7}", "or JSON such as"),
        ("dqn.py", "--model null", "model"),
        ("dqn.py", "--resume missing_directory", "missing_directory"),
        ("dqn.py", "--resume missing_directory --seed 1", "seed"),
        ("lqr.py", '--model {"mass":1}', "unknown key 'mass'"),
        ("plots.py", "missing_directory", "missing_directory"),
        ("plots.py", ". --robot acrobot", "no effect"),
        ("dqn.py", "--benchmark v3-hardware", "benchmark"),
    ],
)
def test_invalid_input_prints_one_line_and_creates_no_file(tmp_path, script, args, cause):
    process = run_command(script, *args.split(), cwd=tmp_path)
    assert (process.returncode, process.stderr.count("\n"), os.listdir(tmp_path)) == (2, 1, [])
    assert cause in process.stderr


@pytest.mark.skipif(sys.platform != "linux", reason="it limits the address space")
def test_memory_error_prints_one_line_and_creates_no_file(tmp_path):
    script = (
        "import resource, experiment.console; "
        "resource.setrlimit(resource.RLIMIT_AS, (2**32, 2**32)); "
        "experiment.console.run_dqn()"
    )
    with start_python("-c", script, "--width", "100000", "--out", tmp_path / "run") as process:
        message = process.communicate()[1]
    assert (process.returncode, message.count("\n"), os.listdir(tmp_path)) == (2, 1, [])
    assert "width, depth" in message


def test_help_groups_the_options():
    text = run_command("dqn.py", "--help").stdout
    assert all(f"\n{group}:" in text for group in ("runs", "leaderboard", "task", "algorithm"))


def test_help_describes_each_released_option_without_simulating(monkeypatch):
    monkeypatch.setattr(DoublePendulum, "step", None)
    for program in "dqn", "actor_critic":
        actions = {action.dest: action for action in commands.create_train_parser(program)._actions}
        released = files.read_json(ROOT / "tests" / "format2" / program / "config.json")
        for name in released.keys() - {"format", "program"}:
            assert re.match(r"[A-Z]\S* \S+ .*\.", actions[name].help), name


def test_config_json_is_standard_json_with_the_task_constants(tmp_path):
    config = dqn.Config(preset="paper", take_over=1)
    text = (runs.create_run("dqn", config, tmp_path) / "config.json").read_text()
    stored = json.loads(text, parse_constant=pytest.fail)
    assert stored["format"] == 3
    assert stored["task_constants"]["paper"]["HORIZON"] == 1000
    assert runs.read_config("dqn", tmp_path) == config


def test_resume_and_evaluate_keep_a_policy_that_has_only_its_config(run_copy, short_evaluation):
    for path in run_copy.iterdir():
        if path.name not in ("config.json", "policy.npz"):
            path.unlink()
    arrays = files.read_arrays(run_copy / "policy.npz")
    files.write_arrays(
        run_copy / "policy.npz", {name: arrays[name] / 2 for name in ("actor", "critic")}
    )
    before = (run_copy / "policy.npz").read_bytes()
    assert "this run" in run_command("actor_critic.py", "--evaluate", run_copy).stdout
    assert experiment.resume(actor_critic, run_copy)["last_100_return"] is None
    assert (run_copy / "policy.npz").read_bytes() == before
    assert (run_copy / "swingup.gif").exists() and not (run_copy / "checkpoint.npz").exists()


@pytest.mark.parametrize(
    "deleted",
    [
        "history.csv",
        "trajectory.csv",
        "evaluation.npz",
        "swingup.gif",
        "robustness.png",
        "phase_plane.png",
        "config.json",
    ],
)
def test_resume_rebuilds_a_deleted_file_and_replaces_no_other(
    minimal_run, tmp_path, short_evaluation, deleted
):
    directory = shutil.copytree(minimal_run, tmp_path / "run")
    (directory / deleted).unlink()
    inodes = {path: path.stat().st_ino for path in directory.iterdir()}
    experiment.resume(dqn, directory)
    assert (directory / deleted).read_bytes() == (minimal_run / deleted).read_bytes()
    assert all(path.stat().st_ino == inode for path, inode in inodes.items())


@pytest.mark.parametrize("name", [".DS_Store", ".gitkeep", "Thumbs.db"])
def test_out_may_hold_hidden_files(tmp_path, name):
    (tmp_path / name).touch()
    runs.create_run("actor_critic", actor_critic.Config(), tmp_path)
    assert (tmp_path / name).exists() and (tmp_path / "config.json").exists()


def test_inference_needs_two_files_and_only_numpy(minimal_run, tmp_path):
    for name in "config.json", "policy.npz":
        shutil.copy(minimal_run / name, tmp_path)
    script = (
        "import sys; sys.modules.update(matplotlib=None, yaml=None); import dqn; "
        "print(dqn.load(sys.argv[1])([[0, 0, 0, 0]], 0.0).shape)"
    )
    assert subprocess.check_output([sys.executable, "-c", script, tmp_path], cwd=ROOT) == b"(1,)\n"


def test_npz_files_hold_only_their_own_arrays(pendulum_run):
    assert files.read_arrays(pendulum_run / "policy.npz").keys() == {"format", "actor", "critic"}

import os
import shutil

import pytest
from conftest import MINIMAL_OPTIONS, run_command, start_python, wait_for_file

import actor_critic
import dqn
import experiment
import swingup
from experiment import sweeps


def test_sweep_continues_after_an_interrupt_and_a_diverged_run(tmp_path):
    grid = "--sweep", "critic_rate=1,1e9", "--sweep", "seed=0,1", "--episodes", "40"
    with start_python("actor_critic.py", *grid, "--out", tmp_path) as process:
        wait_for_file(tmp_path / "critic_rate=1.0,seed=0" / "checkpoint.npz")
        process.terminate()
        assert f"--resume {tmp_path}" in process.communicate()[1]
    process = run_command("actor_critic.py", "--resume", tmp_path)
    assert process.returncode == 1
    assert [line.split()[1] for line in process.stdout.splitlines()[1:3]] == ["2/2", "0/2"]
    assert "start a new sweep" in process.stderr and "--resume" not in process.stderr
    assert run_command("plots.py", tmp_path).returncode == 0
    assert (tmp_path / "comparison.png").read_bytes().startswith(b"\x89PNG")


def test_workers_get_one_blas_thread(tmp_path, monkeypatch):
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "8")
    script = tmp_path / "job.py"
    script.write_text("import os; exit(os.environ['OPENBLAS_NUM_THREADS'])")
    with pytest.raises(RuntimeError, match="after: 1$"):
        sweeps.run_worker(str(script), tmp_path, "", "")


def test_sweep_rejects_a_task_that_workers_cannot_import(tmp_path):
    class Local(swingup.Smooth):
        pass

    with pytest.raises(ValueError, match="top level of a file"):
        experiment.sweep(dqn, {"seed": [0]}, tmp_path / "out", task=Local, **MINIMAL_OPTIONS)
    assert not os.listdir(tmp_path)


def test_dask_retries_a_failed_run_on_resume(tmp_path):
    distributed = pytest.importorskip("distributed")
    sweep = sweeps.create_sweep("actor_critic", {"seed": [0]}, tmp_path, {"episodes": 40})
    blocking_directory = sweep / "seed=0" / "history.csv"
    blocking_directory.mkdir(parents=True)
    local_cluster = dict(
        processes=False, protocol="tcp://", host="127.0.0.1", dashboard_address=None
    )
    with distributed.Client(**local_cluster) as client:
        failed = experiment.resume_sweep(actor_critic, sweep, client.get_executor())
        shutil.rmtree(blocking_directory)
        retried = experiment.resume_sweep(actor_critic, sweep, client.get_executor())
    assert "history.csv" in failed["seed=0"]["error"]
    assert "mean_return" in retried["seed=0"]


def test_summary_counts_the_balanced_runs():
    results = {
        "gamma=0.9,seed=0": {"score": 0.06, "balanced": False},
        "gamma=0.9,seed=1": {"score": 0.9, "balanced": True},
        "gamma=0.9,seed=2": {"error": "diverged"},
    }
    header, row = (line.split() for line in experiment.summary(results, ["score"]).splitlines())
    assert (header[1:3], row[1:3]) == (["finished", "balanced"], ["2/3", "1/3"])

import os

os.environ.update(OPENBLAS_NUM_THREADS="1", MKL_NUM_THREADS="1", VECLIB_MAXIMUM_THREADS="1")

import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from hypothesis import settings

import dqn
import experiment
import plots
from pendulum_rl import A0, Pendulum
from realaigym import robustness, simulation
from realaigym.simulation import simulate
from swingup import training

ROOT = Path(__file__).parent.parent
# Options for a DQN run that takes milliseconds to train. `take_over` skips its estimation.
MINIMAL_OPTIONS = dict(
    epochs=2, epoch_steps=50, width=8, envs=4, initial_samples=9, take_over=1, observer=False
)

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Send all tests of a trained fixture to one xdist worker, so that it is trained once."""
    for item in items:
        for fixture in "default_run", "pendulum_run":
            if fixture in item.fixturenames:
                item.add_marker(pytest.mark.xdist_group(fixture))
                break


def run_command(script, *args, cwd=None):
    """Run one of the commands in a new process, with no display."""
    env = {key: value for key, value in os.environ.items() if key != "DISPLAY"}
    command = [sys.executable, ROOT / script, *map(str, args)]
    env["PYTHONPATH"] = os.pathsep.join([str(ROOT), str(ROOT / "tests")])
    return subprocess.run(command, capture_output=True, text=True, cwd=cwd, env=env)


def start_python(*args):
    return subprocess.Popen([sys.executable, *args], cwd=ROOT, stderr=subprocess.PIPE, text=True)


def wait_for_file(path, timeout=60):
    deadline = time.monotonic() + timeout
    while not path.exists():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def compute_reference_td_target(Q, Q_target, batch, gamma):
    """The released `dqn.td_target`, for tests that must also pass after a user edits it."""
    return batch.r + gamma * batch.discount * Q_target(batch.s_next).max(axis=1)


def compute_energy_shaping_torque(states, t):
    """A swing-up control law for the Pendubot of benchmark v1."""
    return np.clip((A0.top_energy - A0.energy(states)) * (states[:, 2] + 0.1), -3, 3)


def compute_mean_return(policy):
    return Pendulum.run_episodes(policy, Pendulum.make_grid())[0].mean()


class RecordingController:
    """A controller with the function `control_law(states, t)`, which records its inputs."""

    def __init__(self, control_law):
        self.control_law = control_law

    def reset(self, n):
        self.inputs = []

    def __call__(self, states, t):
        self.inputs.append(states)
        return self.control_law(states, t)


def shorten_evaluation(set_attribute):
    def simulate_last_steps(*args):
        steps = simulate(*args, duration=0.1)
        return (step._replace(t=step.t + 9.9) for step in steps)

    set_attribute(robustness, "simulate", simulate_last_steps)
    for module in simulation, training:
        set_attribute(module, "simulate", partial(simulate, duration=0.1))
    set_attribute(plots, "MAX_FRAME_COUNT", 5)


@pytest.fixture
def short_evaluation(monkeypatch):
    """Shorten all episodes and the GIF, for tests that do not depend on their values."""
    shorten_evaluation(monkeypatch.setattr)


@pytest.fixture(scope="session")
def reference_directory():
    if "PENDULUM_RL_DATA" not in os.environ:
        pytest.skip("PENDULUM_RL_DATA does not name the directory of reference files")
    return Path(os.environ["PENDULUM_RL_DATA"])


def create_finished_run(tmp_path_factory, script, *args):
    directory = tmp_path_factory.mktemp("runs") / "run"
    process = run_command(script, *args, "--out", directory)
    assert process.returncode == 0, process.stderr
    return directory


@pytest.fixture(scope="session")
def default_run(tmp_path_factory):
    """The run directory of `python dqn.py`, for tests that need a policy that balances."""
    return create_finished_run(tmp_path_factory, "dqn.py")


@pytest.fixture(scope="session")
def minimal_run(tmp_path_factory):
    """A complete run directory of dqn.py, whose policy does not balance."""
    directory = tmp_path_factory.mktemp("runs") / "run"
    with pytest.MonkeyPatch.context() as monkeypatch:
        shorten_evaluation(monkeypatch.setattr)
        experiment.run(dqn, dqn.Config(**MINIMAL_OPTIONS), directory)
    return directory


@pytest.fixture(scope="session")
def pendulum_run(tmp_path_factory):
    """The run directory of `python actor_critic.py --episodes 2000`."""
    return create_finished_run(tmp_path_factory, "actor_critic.py", "--episodes", 2000)

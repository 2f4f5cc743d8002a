"""A stopped run continues bit for bit."""

import json
import logging
import random
import signal
import subprocess
import sys
import time
from collections import Counter, defaultdict, deque
from dataclasses import dataclass, replace
from enum import IntEnum
from functools import cached_property, partial

import numpy as np
import pytest
from conftest import MINIMAL_OPTIONS, ROOT, run_command, start_python, wait_for_file

import dqn
import swingup
from experiment import algorithms, checkpoint, files
from pendulum_rl import MODELS

TRAINING_SCRIPT = """
import pathlib, sys, {module}
from experiment import algorithms, checkpoint
checkpoint.CHECKPOINT_INTERVAL = {interval}
config = {module}.Config({options})
path = pathlib.Path(sys.argv[1], "checkpoint.npz")
checkpoint.train_with_checkpoints(algorithms.create_state(config), config.step_count, path, None)
"""


def read_checkpoint(directory):
    """Return a checkpoint without its training time, in a form that can be compared."""
    arrays = files.read_arrays(directory / "checkpoint.npz")
    loop = json.loads(arrays.pop("loop").item())
    return {key: value.tobytes() for key, value in arrays.items()} | loop | {"seconds": None}


def read_step(directory):
    return read_checkpoint(directory)["state"]["children"]["step"]


@pytest.mark.parametrize(
    "module, options",
    [
        ("dqn", "epochs=5, epoch_steps=300, width=16, envs=8, buffer=100, take_over=1"),
        ("actor_critic", "episodes=300"),
        ("actor_critic", "episodes=40, preset='blog'"),
    ],
)
def test_killed_run_resumes_bit_for_bit(tmp_path, module, options):
    script = TRAINING_SCRIPT.format(module=module, options=options, interval=0)
    killed = tmp_path / "killed"
    killed.mkdir()
    rng = random.Random(0)
    steps = []
    for _ in range(3):
        with start_python("-c", script, killed) as process:
            process.stderr.readline()  # its first progress message
            time.sleep(rng.uniform(0, 0.05))
            process.kill()
        steps.append(read_step(killed))
    for directory in tmp_path, killed:
        start_python("-c", script, directory).communicate()
    assert read_checkpoint(killed) == read_checkpoint(tmp_path)
    assert 0 < steps[0] < read_step(killed)


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM])
def test_stopped_command_prints_the_resume_command(tmp_path, pendulum_run, signal_number):
    with start_python("actor_critic.py", "--out", tmp_path) as process:
        wait_for_file(tmp_path / "checkpoint.npz")
        time.sleep(0.1)
        process.send_signal(signal_number)
        assert process.communicate()[1].endswith(f"python actor_critic.py --resume {tmp_path}\n")
    assert process.returncode == 130
    assert read_step(tmp_path) > 0
    assert run_command("actor_critic.py", "--resume", tmp_path).returncode == 0
    assert read_checkpoint(tmp_path) == read_checkpoint(pendulum_run)


class Phase(IntEnum):
    EARLY = 1
    LATE = 2


@dataclass(slots=True)
class StepCount:
    value: int = 0


@dataclass(frozen=True)
class Weights:
    speed: float

    def __post_init__(self):
        object.__setattr__(self, "torque", 2 * self.speed)


class Histogram:
    def __init__(self, task):
        self.task = task  # a reference cycle
        self.counts = defaultdict(int)


class StatefulTask(swingup.Smooth):
    """A task with many kinds of state, none of which it declares."""

    def __init__(self, config):
        super().__init__(config)
        self.histogram = Histogram(self)
        self.recent = deque(maxlen=3)
        self.generators = random.Random(0), np.random.RandomState(0)
        self.transform = lambda x: x / (1 + x)
        self.minimum = -np.inf
        self.phase = Phase.EARLY
        self.phase_counts = Counter()
        self.step_count = StepCount()
        self.weights = Weights(0.5)
        self.logger = logging.getLogger("stateful_task")
        self.functions = np.array([np.sin, np.cos])

    @cached_property
    def compute_mean(self):
        return partial(np.mean, dtype=float)

    @cached_property
    def limits(self):
        return {"speed": np.float32(3)}

    def outcome(self, step):
        self.bonus = getattr(self, "bonus", 0.0) + 0.001
        self.model = replace(self.model, m1=self.model.m1 + 1e-4)
        self.histogram.counts[len(self.recent)] += 1
        self.recent.append(sum(generator.random() for generator in self.generators))
        previous_step, self.previous_step = getattr(self, "previous_step", step), step
        penalty = self.bonus + sum(self.recent) + self.histogram.counts[3] + self.limits["speed"]
        self.step_count.value += 1
        if self.step_count.value == 10:
            self.phase = Phase.LATE
        self.phase_counts[self.phase] += 1
        self.logger.debug("phase %s", self.phase.name)
        penalty += self.compute_mean(abs(previous_step.ramp)) + self.weights.torque
        penalty += self.phase_counts[Phase.LATE] + self.functions[0](self.step_count.value)
        reward, discount = super().outcome(step)
        return reward, discount * self.transform(penalty)


def test_checkpoint_restores_all_attributes_of_a_task(tmp_path):
    config = dqn.Config(task=StatefulTask, **MINIMAL_OPTIONS)
    path = tmp_path / "checkpoint.npz"

    def save_at_step_30(state):
        if state.step == 30:
            checkpoint.save_checkpoint(path, state, None, 0.0)

    uninterrupted, resumed = algorithms.create_state(config), algorithms.create_state(config)
    algorithms.train_state(uninterrupted, save_at_step_30)
    checkpoint.train_with_checkpoints(resumed, config.step_count, path, None)
    assert np.array_equal(resumed.Q.theta, uninterrupted.Q.theta)
    assert resumed.env.task.bonus == pytest.approx(0.1)
    assert resumed.env.task.histogram.task is resumed.env.task
    assert MODELS["pendubot", "v1"].m1 == 0.5593806151425046


@pytest.mark.skipif(sys.platform != "linux", reason="it reads the peak memory from /proc")
def test_resume_needs_no_more_memory_than_the_run(tmp_path):
    options = "buffer=2_000_000, envs=10_000, epochs=1, epoch_steps=200, width=8, take_over=1"
    script = TRAINING_SCRIPT.format(module="dqn", options=options, interval=99)
    script += "print(open('/proc/self/status').read().split('VmHWM:')[1].split()[0])"
    run_peak, resume_peak = (
        int(subprocess.check_output([sys.executable, "-c", script, tmp_path], cwd=ROOT))
        for _ in range(2)
    )
    assert resume_peak < 1.2 * run_peak


def test_divergence_stops_with_the_last_valid_checkpoint(tmp_path):
    flags = "--episodes", 100, "--critic-rate", 1e9, "--out", tmp_path
    process = run_command("actor_critic.py", *flags)
    assert (process.returncode, process.stderr.count("\n")) == (1, 1)
    assert "diverged" in process.stderr and str(tmp_path / "checkpoint.npz") in process.stderr
    assert read_step(tmp_path) == 0

"""One run and its directory: create it, complete whatever is missing there, and read it.

The parameter `module` is the module `dqn` or `actor_critic`, and `program` is its name.
"""

import errno
import os
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import cast

import numpy as np

import realai
from actor_critic import Agent
from dqn import validate_number
from experiment import algorithms, checkpoint, checksums, files, migrations, reports
from experiment.algorithms import CONFIG_CLASSES, Config, Policy, Results
from experiment.files import Arrays
from realaigym.models import Model
from realaigym.trajectory_csv import write_trajectory

DERIVED_FILES = (  # from the policy
    *("results.json", "evaluation.npz", "trajectory.csv", "swingup.gif"),
    *("learning.png", "trajectory.png", "robustness.png", "phase_plane.png"),
)
WORKER_VARIABLE = "PENDULUM_RL_WORKER"  # an environment variable set in a sweep's workers


def run(module: ModuleType, config: Config, out: str | Path | None = None) -> Results:
    """Run `config` in the new directory `out`, as the command does, and return the results."""
    return resume(module, create_run(module.__name__, config, out))


def load_policy(program: str, directory: str | Path) -> Policy:
    """Return the controller or agent of the finished run of `program` in `directory`."""
    return read_policy(read_config(program, Path(directory)), Path(directory))


def create_run(program: str, config: Config, out: str | Path | None) -> Path:
    """Create the run directory `out` with `config` in config.json, and return its path."""
    if not isinstance(config, CONFIG_CLASSES[program]):
        raise ValueError(f"config must be a {program}.Config, got {type(config)}")
    algorithms.create_state(config)  # Test the allocation, so a MemoryError leaves no directory.
    return create_run_directory(program, out, "config.json", describe_run(config))


def describe_run(config: Config) -> Results:
    """Return the content of config.json: the options of `config`, and checksums of its code."""
    return algorithms.encode_config(config) | {"checksums": checksums.create_checksums(config)}


def resume(module: ModuleType, directory: str | Path) -> Results:
    """Write each file that the run in `directory` lacks, and return its results.

    results.json is last. No existing file is replaced, except those of a deleted policy.
    """
    directory = Path(directory)

    def is_missing(*names: str) -> bool:
        return not all((directory / name).exists() for name in names)

    if is_missing("config.json") and not is_missing("checkpoint.npz"):
        stored_config = checkpoint.read_metadata(directory / "checkpoint.npz")["config"]
        files.write_json(directory / "config.json", cast(Results, stored_config))
    config = read_config(module.__name__, directory)
    if not is_missing("policy.npz"):
        read_policy(config, directory)  # raises if the file is corrupt
    has_data = not is_missing("policy.npz", "history.csv", "evaluation.npz", "results.json")
    if has_data and not is_missing(*prepare_outputs(config, directory)):
        return read_results(config, directory)

    with files.lock_directory(directory):
        if is_missing("policy.npz"):
            train_policy(config, directory)
        elif is_missing("history.csv") and not is_missing("checkpoint.npz"):
            rebuild_history(config, directory)
        if is_missing("evaluation.npz", "results.json"):
            checkpoint.log_message("evaluating")
            results, arrays = evaluate_run(config, directory)
            if is_missing("evaluation.npz"):
                files.write_arrays(directory / "evaluation.npz", arrays)
        checkpoint.log_message("drawing")
        for name, write in prepare_outputs(config, directory).items():
            if is_missing(name):
                files.write_atomically(directory / name, write)
        if is_missing("results.json"):
            seconds = checkpoint.read_metadata(directory / "checkpoint.npz").get("seconds", 0.0)
            files.write_json(directory / "results.json", {"train_seconds": seconds, **results})
    return read_results(config, directory)


def train_policy(config: Config, directory: Path) -> None:
    """Train from the checkpoint or from the start, and write history.csv and policy.npz."""
    checksums.validate_code(config, directory, is_training=True)
    stored_config = files.read_json(directory / "config.json")
    state, path = algorithms.create_state(config), directory / "checkpoint.npz"
    checkpoint.train_with_checkpoints(state, config.step_count, path, stored_config)
    policy_arrays = algorithms.export_policy(state)
    for name in DERIVED_FILES:  # They would describe a deleted policy.
        (directory / name).unlink(missing_ok=True)
    files.write_history(directory / "history.csv", state.history)
    files.write_arrays(directory / "policy.npz", policy_arrays)


def rebuild_history(config: Config, directory: Path) -> None:
    """Write history.csv from the checkpoint in `directory`, if that is of the last step."""
    state = algorithms.create_state(config)
    stored_config = files.read_json(directory / "config.json")
    checkpoint.restore_checkpoint(directory / "checkpoint.npz", state, stored_config)
    if state.step == config.step_count:
        algorithms.export_policy(state)  # The selection adds DQN's nominal scores to the history.
        files.write_history(directory / "history.csv", state.history)


def prepare_outputs(config: Config, directory: Path) -> dict[str, Callable[[Path], None]]:
    """Return {file name: its writer} for the figures and a DQN's trajectory.csv."""
    from experiment.figures import prepare_figures  # matplotlib would delay --help and errors.

    writers = prepare_figures(directory)
    if isinstance(config, CONFIG_CLASSES["dqn"]):
        trajectory = files.get_trajectory(files.read_arrays(directory / "evaluation.npz"))
        writers["trajectory.csv"] = partial(write_trajectory, trajectory=trajectory)
    return writers


def evaluate_run(config: Config, directory: Path, model: Model = None) -> tuple[Results, Arrays]:
    """Return the stored policy's results and arrays to draw. `model` changes a DQN's robot."""
    policy = read_policy(config, directory)
    if isinstance(policy, Agent):
        return algorithms.evaluate_agent(policy, files.read_history(directory / "history.csv"))
    return algorithms.evaluate_dqn(policy, realai.resolve_leaderboard(policy, "", "", model))


# The run directory


def create_run_directory(program: str, out: str | Path | None, name: str, content: Results) -> Path:
    """Create `out`, or a directory under runs/, with `content` in the JSON file `name`.

    If several processes request the same directory, exactly one succeeds.
    """
    if WORKER_VARIABLE in os.environ:  # A sweep's worker imports the file of a user's task.
        raise ValueError("a task's file must start its runs under `if __name__ == '__main__':`")
    if out is None:
        out = time.strftime(f"runs/{program}-%Y%m%d-%H%M%S-{os.urandom(3).hex()}")
    directory = Path(out)
    try:
        directory.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        error_type = files.WriteError if error.errno in (errno.ENOSPC, errno.EDQUOT) else ValueError
        raise error_type(f"out: cannot create {directory}: {error.strerror}") from None
    validate_empty(directory)  # before the lock too, which would add a file to the directory
    with files.lock_directory(directory):
        validate_empty(directory)
        files.write_json(directory / name, {"program": program, **content})
    return directory


def validate_empty(directory: Path) -> None:
    """Raise ValueError if `directory` has any file but hidden ones and a file manager's."""
    names = {path.name for path in directory.iterdir()} - {"Thumbs.db", "desktop.ini"}
    if any(not name.startswith(".") for name in names):
        advice = ", or use --resume" if (directory / "checkpoint.npz").exists() else ""
        raise ValueError(f"out: {directory} is not empty; name a new directory{advice}")


def read_manifest(program: str, path: Path) -> dict[str, object]:
    """Return the config.json or sweep.json at `path`, which `program` must have written."""
    with files.wrap_read_errors(path, "without it, start a new run in another directory"):
        content = files.read_json(path)
    if content.get("program") != program:
        raise ValueError(f"{path} has program={content.get('program')!r}, expected {program!r}")
    return content


def read_config(program: str, directory: Path) -> Config:
    """Return the configuration of the run of `program` in `directory`."""
    content = read_manifest(program, directory / "config.json")
    with files.wrap_read_errors(directory / "config.json"):
        return algorithms.decode_config(program, migrations.migrate_config(content))


def read_policy(config: Config, directory: Path) -> Policy:
    """Return the policy that the run of `config` has stored in `directory`."""
    checksums.validate_code(config, directory, is_training=False)
    path = directory / "policy.npz"
    advice = "rename it, and --resume rebuilds it" if path.exists() else "--resume builds it"
    with files.wrap_read_errors(path, advice):
        arrays = files.read_arrays(path)
        if not all(np.isfinite(array).all() for array in arrays.values()):
            raise ValueError("it has weights that are not finite")
        return algorithms.import_policy(config, arrays)


def read_results(config: Config, directory: Path) -> dict[str, object]:
    """Return the results that the run of `config` has stored in `directory`."""
    path = directory / "results.json"
    with files.wrap_read_errors(path, "delete it, and --resume rebuilds it"):
        results = files.read_json(path)
        del results["format"]
        validate_number("train_seconds", results["train_seconds"], float)
        reports.format_report(results, config)  # raises if a result is missing
    return results

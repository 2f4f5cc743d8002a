"""A sweep: one run for each combination of option values, each in its own process.

Separate processes isolate crashes, and get one BLAS thread each. The parameter `module` is the
module `dqn` or `actor_critic`. `executor` replaces the default pool of one process per core.
"""

import itertools
import math
import os
import sys
import time
import uuid
from collections.abc import Mapping, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from pathlib import Path
from subprocess import DEVNULL, Popen
from tempfile import TemporaryFile
from types import ModuleType
from typing import cast

import numpy as np

from experiment import files, runs
from experiment.algorithms import CONFIG_CLASSES, Results
from experiment.checkpoint import log_message
from experiment.reports import format_table, is_balanced
from swingup.class_names import get_class_name

MAX_RUN_COUNT = 10_000
SINGLE_THREAD = {"OPENBLAS_NUM_THREADS": "1", "MKL_NUM_THREADS": "1", "VECLIB_MAXIMUM_THREADS": "1"}

Grid = Mapping[str, Sequence[object]]  # option: its values

stopped_sweep_ids: set[str] = set()  # `run_worker` terminates the processes of these sweeps.


def sweep(
    module: ModuleType,
    grid: Grid,
    out: str | Path | None = None,
    executor: Executor | None = None,
    **options: object,
) -> dict[str, Results]:
    """Run each combination in `grid`, with the fixed `options`, in subdirectories of `out`.

    Return {run name: results}. The results of a failed run are {"error": cause}.
    """
    return resume_sweep(module, create_sweep(module.__name__, grid, out, options), executor)


def create_sweep(program: str, grid: Grid, out: str | Path | None, options: Results) -> Path:
    """Create the directory `out`, with the validated configuration of each run in sweep.json."""
    if not 0 < math.prod(len(values) for values in grid.values()) <= MAX_RUN_COUNT:
        raise ValueError(f"sweep: {', '.join(grid)} must give from 1 to {MAX_RUN_COUNT} runs")
    configs = {}
    for values in itertools.product(*grid.values()):
        flags = options | dict(zip(grid, values, strict=True))
        task = flags.get("task")
        if isinstance(task, type) and get_class_name(task).startswith("__main__"):
            raise ValueError(f"task: a sweep needs {task.__name__} at the top level of a file")
        config = runs.describe_run(CONFIG_CLASSES[program](**flags))
        labels = {key: str(config[key]).replace(":", ".") for key in grid}
        if "model" in grid:  # A model is too long for a directory name, so use its index.
            labels["model"] = str(grid["model"].index(flags["model"]))
        configs[",".join(f"{key}={label}" for key, label in labels.items())] = config
    return runs.create_run_directory(program, out, "sweep.json", {"runs": configs})


def resume_sweep(
    module: ModuleType, directory: str | Path, executor: Executor | None = None
) -> dict[str, Results]:
    """Complete the unfinished runs of the sweep in `directory`. Return {run name: results}."""
    directory = Path(directory).absolute()
    header = runs.read_manifest(module.__name__, directory / "sweep.json")
    with files.wrap_read_errors(directory / "sweep.json"):
        stored = cast(dict[str, Results], header.pop("runs"))
        configs = {directory / name: header | config for name, config in stored.items()}

    sweep_id = uuid.uuid4().hex  # Dask caches failures by arguments, so a retry needs new ones.
    python_path = os.pathsep.join(map(os.path.abspath, sys.path))  # to import a user's task
    core_count = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count()
    futures = {}
    results: dict[str, Results] = {}
    with files.lock_directory(directory), ThreadPoolExecutor(core_count) as default_pool:
        try:
            for path, config in configs.items():
                if not (path / "config.json").exists() or not (path / "config.json").stat().st_size:
                    path.mkdir(exist_ok=True)
                    files.write_json(path / "config.json", config)
                arguments = str(module.__file__), path, python_path, sweep_id
                futures[path] = (executor or default_pool).submit(run_worker, *arguments)
            for path, future in futures.items():
                error, results_path = str(future.exception() or ""), path / "results.json"
                results[path.name] = {"error": error} if error else files.read_json(results_path)
                log_message(f"{len(results)}/{len(configs)}  {path.name}  {error or 'done'}")
        finally:
            for future in futures.values():
                future.cancel()
            stopped_sweep_ids.add(sweep_id)
    return results


def run_worker(script: str, directory: Path, python_path: str, sweep_id: str) -> None:
    """Run `script --resume directory`, and raise RuntimeError with its last message if it fails."""
    command = [sys.executable, script, "--resume", str(directory)]
    env = os.environ | SINGLE_THREAD | {"PYTHONPATH": python_path, runs.WORKER_VARIABLE: "1"}
    with TemporaryFile("w+") as log, Popen(command, env=env, stdout=DEVNULL, stderr=log) as worker:
        while worker.poll() is None and sweep_id not in stopped_sweep_ids:
            time.sleep(0.05)
        worker.terminate()  # If it is still running, it saves a checkpoint before it exits.
        if status := worker.wait():
            log.seek(0)
            last_line = "".join(log.read().splitlines()[-1:])
            raise RuntimeError(f"exit status {status} after: {last_line}")


def summary(results: Mapping[str, Results], keys: Sequence[str]) -> str:
    """Return a table of the median and range over seeds of `keys`, for a sweep's `results`."""
    groups: dict[str, list[Results]] = {}
    for name, result in results.items():
        setting = ",".join(part for part in name.split(",") if not part.startswith("seed="))
        groups.setdefault(setting or "all", []).append(result)
    rows = [["setting", "finished", "balanced", *keys]]
    for setting, group in groups.items():
        counts = sum("error" not in result for result in group), sum(map(is_balanced, group))
        cells = [format_range([result.get(key) for result in group]) for key in keys]
        rows.append([setting, *(f"{count}/{len(group)}" for count in counts), *cells])
    return format_table(rows)


def format_range(values: Sequence[object]) -> str:
    """Return "median (minimum to maximum)" of the numbers in `values`, or "" if there are none."""
    numbers = [value for value in values if isinstance(value, int | float)]
    return f"{np.median(numbers):.4g} ({min(numbers):.4g} to {max(numbers):.4g})" if numbers else ""

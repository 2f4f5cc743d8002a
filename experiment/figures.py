"""Draw the figures of run directories and trajectory files with plots.py."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import cast

import numpy as np

import plots
from experiment import files
from experiment.files import Arrays
from experiment.reports import OPTIMAL_RETURN
from pendulum_rl import Pendulum, compute_goal_error
from plots import ArmMotion, Figure
from realaigym.simulation import RESET_DURATION
from realaigym.trajectory_csv import read_trajectory

Writer = Callable[[Path], None]  # writes one figure or animation to a path
Figures = dict[str, Figure]  # by file name


def prepare_figures(directory: Path) -> dict[str, Writer]:
    """Return {file name: its writer} for each figure that the run in `directory` has data for."""
    config, history, optimum = read_run(directory)
    path = directory / "evaluation.npz"
    with files.wrap_read_errors(path, "delete it, and --resume rebuilds it"):
        arrays = files.read_arrays(path)
        if config["program"] == "dqn":
            figures, animate = draw_swing_up(arrays, cast(dict[str, float], config["model"]))
        else:
            figures, animate = draw_pendulum(arrays)
    if history:
        figures["learning.png"] = plots.learning_curves({"": [history]}, optimum)
    writers = {name: partial(plots.save, figure) for name, figure in figures.items()}
    return {**writers, "swingup.gif": animate}


def draw_pendulum(arrays: Arrays) -> tuple[Figures, Writer]:
    """Return the phase plane and the GIF's writer for an actor-critic's evaluation `arrays`."""
    t, state = arrays["time"][:100], arrays["state"][:100]
    images = {"mean torque (Nm)": arrays["policy"], "critic's value": arrays["value"]}
    figure = plots.plot_phase_plane(images, Pendulum.MAX_SPEED, state)
    torque = arrays.get("torque", np.nan * t)[:100]
    motions = {"actor": ArmMotion(t, np.pi + state[:, :1], torque)}
    animate = partial(plots.animate_arms, motions=motions, lengths=[Pendulum.LENGTH])
    return {"phase_plane.png": figure}, animate


def draw_swing_up(arrays: Arrays, model: Mapping[str, float]) -> tuple[Figures, Writer]:
    """Return the figures and the GIF's writer for a DQN's evaluation `arrays` on `model`."""
    reset_times = arrays["resets"].tolist() if "resets" in arrays else []
    events = {"first hand-over to the LQR": arrays["hand_over"].tolist(), "reset": reset_times}
    trajectory = files.get_trajectory(arrays)
    figures = {"trajectory.png": plots.plot_trajectories({"": trajectory}, events)}

    if "policy" in arrays:
        images = {"greedy action (1 is the largest)": arrays["policy"], "max Q": arrays["value"]}
        states = compute_goal_error(arrays["state"][arrays["time"] < 3][::10])[:, [0, 2]]
        title = "Joint 1, with a straight arm (q2 = v2 = 0) and a current torque of 0"
        max_speed = float(arrays["max_speed"])
        figures["phase_plane.png"] = plots.plot_phase_plane(images, max_speed, states, title)

    rates = {k.removeprefix("category."): float(v) for k, v in arrays.items() if "category." in k}
    rows = {k.removeprefix("sweep."): v for k, v in arrays.items() if "sweep." in k}
    if rates:
        sweeps = {name: dict(values=row[0], passed=row[1]) for name, row in rows.items()}
        result = dict(robustness=sum(rates.values()) / len(rates), categories=rates, sweeps=sweeps)
        figures["robustness.png"] = plots.robustness(result)

    motions, lengths = split_motion(arrays, int(model["joint"])), (model["l1"], model["l2"])
    return figures, partial(plots.animate_arms, motions=motions, lengths=lengths)


def split_motion(arrays: Arrays, joint: int) -> dict[str, ArmMotion]:
    """Return {controller: the motion while it is in control}, for the start of a DQN's episode."""
    end_time = 14 if "resets" in arrays else min([10, *arrays["hand_over"]]) + 1.5
    is_shown = arrays["time"] < end_time
    t, state, torque = (column[is_shown] for column in files.get_trajectory(arrays))
    labels = np.full(len(t), "DQN or LQR")
    if "is_balancing" in arrays:
        labels = np.where(arrays["is_balancing"][: len(t)], "LQR", "DQN")
    for time in arrays.get("resets", ()):
        labels = np.where((time <= t) & (t <= time + RESET_DURATION), "reset", labels)
    masks = {label: np.where(labels == label, 1, np.nan) for label in sorted(set(labels))}
    return {
        label: ArmMotion(t, mask[:, None] * state[:, :2], mask * torque[:, joint])
        for label, mask in masks.items()
    }


def draw_trajectory_files(paths: Sequence[Path], lengths: Sequence[float], out: Path) -> None:
    """Overlay the files `paths` in the figure `out`, and in a GIF with link `lengths` in m."""
    trajectories = {str(path): read_trajectory(path) for path in paths}
    files.write_atomically(out, partial(plots.save, plots.plot_trajectories(trajectories)))
    motions = {}
    for number, (name, (t, state, torque)) in enumerate(trajectories.items(), 1):
        driven_joint = abs(torque).sum(axis=0).argmax()
        motions[f"{number}: {name[-30:]}"] = ArmMotion(t, state[:, :2], torque[:, driven_joint])
    animate = partial(plots.animate_arms, motions=motions, lengths=lengths)
    files.write_atomically(out.with_suffix(".gif"), animate)


def expand_sweeps(paths: Sequence[str | Path]) -> list[Path]:
    """Return the directories `paths`, with each sweep replaced by its finished runs."""
    directories = []
    for path in map(Path, paths):
        directories += sorted(results.parent for results in path.glob("*/results.json")) or [path]
    return directories


def compare_runs(paths: Sequence[str | Path] | str | Path) -> Figure:
    """Plot the learning curves of runs and sweeps. Runs that differ only in seed form one group."""
    directories = expand_sweeps([paths] if isinstance(paths, str | Path) else paths)
    configs, histories, optima = zip(*map(read_run, directories), strict=True)
    if len(set(optima)) > 1:
        raise ValueError("runs of dqn.py and actor_critic.py cannot share a figure")
    for directory, history in zip(directories, histories, strict=True):
        if not history:
            raise ValueError(f"{directory} has no history.csv to compare")
    keys = {key: None for config in configs for key in config if key not in ("seed", "checksums")}
    varied = [key for key in keys if any(c.get(key) != configs[0].get(key) for c in configs)]
    if "task" in varied and "task_constants" in varied:  # The task's name is the shorter label.
        varied.remove("task_constants")
    settings = [{key: config.get(key) for key in varied} for config in configs]
    groups: dict[str, list[Arrays]] = {}
    for setting, history in zip(settings, histories, strict=True):
        label = ", ".join(f"{key}={value}" for key, value in setting.items()) or "all seeds"
        if len(label) > 50:  # too long for a legend, so use the group's first directory
            label = str(directories[settings.index(setting)])
        groups.setdefault(label, []).append(history)
    return plots.learning_curves(groups, optima[0])


def read_run(directory: Path) -> tuple[dict[str, object], Arrays, float | None]:
    """Return the configuration and history in `directory`, and the optimal return if known."""
    with files.wrap_read_errors(directory / "config.json"):
        config = files.read_json(directory / "config.json")
        optimum = None if config["program"] == "dqn" else OPTIMAL_RETURN
    return config, files.read_history(directory / "history.csv"), optimum

"""Figures and animations from arrays. They need no display, and ignore the user's matplotlibrc.

Each figure function returns a matplotlib `Figure`, which a notebook displays and `save` writes.

`python plots.py DIR` redraws a run directory, and compares several runs or a sweep.
`python plots.py FILE.csv...` overlays and animates trajectory files.
"""

import io
import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from importlib import import_module
from itertools import cycle
from pathlib import Path
from typing import NamedTuple, TypedDict, cast

import matplotlib.style
import numpy as np
from matplotlib.animation import PillowWriter
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from pendulum_rl import Array, Trajectory, wrap_angle

History = Mapping[str, Array]  # the columns of a training log; the first is the x axis

FRAME_RATE = 20  # frames per second
MAX_FRAME_COUNT = 300  # Longer animations play faster than real time.
HISTORY_LABELS = {
    "return": "training return",
    "score": "nominal score",
    "loss": "loss",
    "mean_q": "mean Q",
    "epsilon": "epsilon",
}
PERFORMANCE_KEYS = (
    *("score", "swingup_time", "max_torque", "energy", "integrated_torque"),
    *("torque_cost", "torque_smoothness", "velocity_cost", "uptime"),
)


@contextmanager
def use_default_style() -> Iterator[None]:
    """Override the user's matplotlib settings. Transparent frames, for one, would corrupt a GIF."""
    with matplotlib.style.context(["default", {"text.parse_math": False}]):
        yield


@matplotlib.style.context("default")  # with math text, which the ticks of a log axis need
def save(figure: Figure, path: str | Path) -> None:
    """Write `figure` to `path`, in the format of its suffix, or as PNG if it has none."""
    figure.savefig(path, format=Path(path).suffix[1:] or "png")


@use_default_style()
def plot_trajectories(
    trajectories: Mapping[str, Trajectory], events: Mapping[str, Sequence[float]] | None = None
) -> Figure:
    """Plot each joint's angle, speed and torque for {label: trajectory}.

    `events` is {label: times in s}, which are marked by vertical lines.
    """
    figure = create_figure(11, 6.5)
    grid = figure.subplots(3, 2, sharex=True, sharey="row")
    lines = {}
    for index, (label, (t, x, u)) in enumerate(trajectories.items()):
        for axes, values in zip(grid.flat, np.hstack([x, u]).T, strict=True):
            lines[label] = plot_line(axes, t, values, index)
    for axes in grid.flat:
        for colour, (label, times) in zip(cycle("kr"), (events or {}).items()):
            for time in times:
                lines[label] = axes.axvline(time, color=colour, ls="--", lw=1)
        axes.set_xmargin(0)
        axes.grid(alpha=0.3)
    for row, label in zip(grid, ("angle (rad)", "speed (rad/s)", "torque (Nm)"), strict=True):
        row[0].set_ylabel(label)
    for joint in 0, 1:
        grid[0, joint].set_title(f"joint {joint + 1}")
        grid[2, joint].set_xlabel("time (s)")
    add_legend(figure, lines)
    return figure


@use_default_style()
def learning_curves(groups: Mapping[str, list[History]], optimum: float | None = None) -> Figure:
    """Plot the median and range of each of {label: histories}, and Pendulum's `optimum`.

    The first column of a history is the x axis, and those in HISTORY_LABELS are plotted.
    The histories of a group are interpolated over the range of x that they share.
    """
    all_histories = [history for histories in groups.values() for history in histories]
    columns = [name for name in HISTORY_LABELS if all(name in h for h in all_histories)]
    if not columns or any(next(iter(history)) in columns for history in all_histories):
        raise ValueError(f"each history needs an x column, then one of {', '.join(HISTORY_LABELS)}")
    figure = create_figure(5 + 2 * len(columns), 3.8 + 0.25 * len(groups))
    lines = {}
    for position, column in enumerate(columns, 1):
        axes = figure.add_subplot(1, len(columns), position)
        for index, (label, histories) in enumerate(groups.items()):
            x_name = next(iter(histories[0]))
            x, curves = align_curves([(history[x_name], history[column]) for history in histories])
            window = max(1, len(x) // 40) if x_name == "episode" else 1
            x = x[window - 1 :]
            curves = [np.convolve(y, np.ones(window) / window, "valid") for y in curves]
            minimum, median, maximum = np.quantile(curves, (0, 0.5, 1), axis=0)
            if len(curves) > 1:
                label += f" (median and range of {len(curves)})"
            lines[label] = plot_line(axes, x, median, index)
            axes.fill_between(x, minimum, maximum, color=f"C{index}", alpha=0.2, lw=0)
        suffix = " (moving mean)" if window > 1 else ""
        axes.set(xlabel=x_name, ylabel=HISTORY_LABELS[column] + suffix)
        axes.locator_params(axis="x", nbins=4)
        axes.grid(alpha=0.3)
    if optimum is not None:
        label = f"optimal mean over all initial states, {optimum}. A curve passes it\n"
        label += " when its random initial states happen to be near upright."
        lines[label] = figure.axes[0].axhline(optimum, color="k", ls="--", lw=1)
    add_legend(figure, lines)
    return figure


def align_curves(curves: Sequence[tuple[Array, Array]]) -> tuple[Array, list[Array]]:
    """Return the x values in the range that all (x, y) `curves` cover, and each y there."""
    common_x = np.unique(np.concatenate([x for x, _ in curves]))
    start, end = max(x[0] for x, _ in curves), min(x[-1] for x, _ in curves)
    if start > end:
        raise ValueError(f"a group's histories do not overlap: one ends at {end}, before {start}")
    common_x = common_x[(start <= common_x) & (common_x <= end)]
    return common_x, [np.interp(common_x, x, y) for x, y in curves]


@use_default_style()
def plot_phase_plane(
    images: Mapping[str, Array], max_speed: float, states: Array, title: str = ""
) -> Figure:
    """Plot {label: image} of a policy and a value, and the (rows, 2) `states` of a swing-up.

    An image is (speed_count, angle_count), within `max_speed` rad/s and pi rad of upright rest.
    """
    figure = create_figure(10, 4.4)
    figure.suptitle(title)
    extent = (-np.pi, np.pi, -max_speed, max_speed)
    for index, (label, image) in enumerate(images.items()):
        axes = figure.add_subplot(1, len(images), index + 1)
        colormap = "viridis" if index else "RdBu_r"
        mappable = axes.imshow(image, colormap, origin="lower", extent=extent, aspect="auto")
        figure.colorbar(mappable, label=label)
        (dots,) = axes.plot(wrap_angle(states[:, 0]), states[:, 1], "ko", ms=4, mec="w", mew=0.5)
        axes.set(xlabel="angle from upright (rad)", ylabel="speed (rad/s)", ylim=extent[2:])
    add_legend(figure, {"the states of one swing-up": dots})
    return figure


@use_default_style()
def performance(results: Mapping[str, object]) -> Figure:
    """Plot the score and criteria of `realai.performance`'s result, or of {label: result}."""
    labelled = label_results(results)
    keys = [key for key in PERFORMANCE_KEYS if any(key in result for result in labelled.values())]
    if not keys:
        raise ValueError("results has no score; pass the result of realai.performance")
    column_count = min(len(keys), 4)
    row_count = math.ceil(len(keys) / column_count)
    figure = create_figure(2 + 2.3 * column_count, row_count * (0.9 + 0.35 * len(labelled)))
    positions = range(len(labelled))
    for index, key in enumerate(keys):
        axes = figure.add_subplot(row_count, column_count, index + 1, title=key)
        values = np.array([result.get(key) for result in labelled.values()], dtype=float)
        bars = axes.barh(positions, np.nan_to_num(values), color=[f"C{i}" for i in positions])
        axes.bar_label(bars, [f"{value:.3g}" for value in values], padding=2)
        axes.set_yticks(positions, labelled if index % column_count == 0 else [""] * len(labelled))
        axes.set(xticks=[], xmargin=0.4)
        axes.invert_yaxis()
    return figure


class RobustnessResult(TypedDict):
    """The keys of `realai.robustness`'s result that the figure shows."""

    robustness: float
    categories: dict[str, float]  # success rates from 0 to 1
    sweeps: dict[str, dict[str, list[float]]]  # for each fault, its "values" and which "passed"


@use_default_style()
def robustness(results: Mapping[str, object]) -> Figure:
    """Plot the categories and sweeps of `realai.robustness`'s result, or of {label: result}."""
    labelled = cast(Mapping[str, RobustnessResult], label_results(results))
    if not labelled or not all("sweeps" in result for result in labelled.values()):
        raise ValueError("results has no sweeps; pass the result of realai.robustness")
    categories = list({key: None for result in labelled.values() for key in result["categories"]})
    figure = create_figure(5 + 6 * len(labelled), 4.8)
    bar_axes, *sweep_axes = figure.subplots(1, 1 + len(labelled))
    bar_height = 0.8 / len(labelled)
    for index, (label, result) in enumerate(labelled.items()):
        offset = (index + 0.5) * bar_height - 0.4
        positions = [categories.index(key) + offset for key in result["categories"]]
        percentages = [100 * rate for rate in result["categories"].values()]
        bars = bar_axes.barh(positions, percentages, bar_height, color=f"C{index}")
        bar_axes.bar_label(bars, fmt="%.1f", padding=2, fontsize="small")

        axes = sweep_axes[index]
        tick_labels = []
        for row, (fault, sweep) in enumerate(result["sweeps"].items()):
            passed = np.array(sweep["passed"], dtype=bool)
            x = np.linspace(0, 1, len(passed))
            axes.plot(x[passed], [row] * passed.sum(), "o", color=f"C{index}", ms=4)
            axes.plot(x[~passed], [row] * (~passed).sum(), "kx", mew=1.5)
            tick_labels.append(f"{fault}: {sweep['values'][0]:.3g} to {sweep['values'][-1]:.3g}")
        title = f"{label} robustness {result['robustness']:.3f}".strip()
        axes.set(xticks=[], title=title, xlabel="each sweep; a cross is a failure")
        axes.set_yticks(range(len(tick_labels)), tick_labels)
        axes.invert_yaxis()
    bar_axes.set(xlim=(0, 119), xlabel="passed (%)", title="by category")
    bar_axes.set_yticks(range(len(categories)), categories)
    bar_axes.invert_yaxis()
    return figure


class ArmMotion(NamedTuple):
    """The motion of an arm with any number of links. It is hidden in rows whose values are NaN."""

    time: Array  # (rows,) s
    angles: Array  # (rows, links) rad; 0 hangs down, and later links are relative to the previous
    torque: Array  # (rows,) Nm, of the driven joint


@use_default_style()
def animate_arms(
    path: str | Path, motions: Mapping[str, ArmMotion], lengths: Sequence[float]
) -> None:
    """Write a GIF of the arms and torques of {label: motion} to `path`. `lengths` are in m."""
    start_time = min(motion.time[0] for motion in motions.values())
    end_time = max(motion.time[-1] for motion in motions.values())
    playback_speed = max(1, math.ceil((end_time - start_time) * FRAME_RATE / MAX_FRAME_COUNT))

    figure = create_figure(3.4, 4.3 + 0.15 * len(motions))
    axes, torque_axes = figure.subplots(2, height_ratios=(4, 1))
    radius = 1.1 * sum(lengths)
    axes.set(xlim=(-radius, radius), ylim=(-radius, radius), aspect=1)
    axes.axis("off")
    playback_label = f", played at {playback_speed}x" if playback_speed > 1 else ""
    torque_axes.set(xlabel=f"time (s){playback_label}", ylabel="torque (Nm)", xmargin=0)
    trails, arms = {}, {}
    for index, (label, motion) in enumerate(motions.items()):
        (trails[label],) = axes.plot([], [], color=f"C{index}", lw=1, alpha=0.4)
        (arms[label],) = axes.plot([], [], "o-", color=f"C{index}", lw=4, ms=8)
        torque_axes.plot(motion.time, motion.torque, color=f"C{index}", lw=1)
    cursor = Line2D([], [], color="k", lw=1, ls="--", transform=torque_axes.get_xaxis_transform())
    add_legend(figure, arms | {"tip path": trails[label], "time": cursor})
    # Replace the constant parts by an image of them, because their text is slow to draw.
    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    figure.figimage(np.array(canvas.buffer_rgba()), zorder=-1)
    figure.set_layout_engine(None)
    figure.legends.clear()
    torque_axes.set_visible(False)
    figure.add_artist(cursor)

    writer = PillowWriter(fps=FRAME_RATE)
    with writer.saving(figure, path, dpi=100):
        for t in np.arange(start_time, end_time + 1e-9, playback_speed / FRAME_RATE):
            for label, motion in motions.items():
                start, end = np.searchsorted(motion.time, [t - 2, t + 1e-9])  # a trail of 2 s
                end = max(end, 1)
                absolute_angles = motion.angles[min(start, end - 1) : end].cumsum(axis=1)
                x = np.cumsum(np.sin(absolute_angles) * lengths, axis=1)
                y = np.cumsum(-np.cos(absolute_angles) * lengths, axis=1)
                trails[label].set_data(x[:, -1], y[:, -1])
                pivot = np.nan if np.isnan(x[-1, 0]) else 0  # A hidden arm has no pivot marker.
                arms[label].set_data([pivot, *x[-1]], [pivot, *y[-1]])
            cursor.set_data([t, t], [0, 1])
            writer.grab_frame()


class DisplayableFigure(Figure):
    """A figure that a notebook displays without pyplot."""

    def _repr_png_(self) -> bytes:
        self.savefig(file := io.BytesIO(), format="png")
        return file.getvalue()


def create_figure(width: float, height: float) -> Figure:
    """Return an empty figure of `width` x `height` inches, with automatic margins."""
    return DisplayableFigure((width, height), dpi=100, layout="constrained")


def plot_line(axes: Axes, x: Array, y: Array, index: int) -> Line2D:
    """Plot `y` over `x` in a distinct style for each `index`: ten colours, then dash patterns."""
    dot_count = index // 10 - 1
    dashes = "-" if index < 10 else (0, (5, 1.5) + (1, 1.5) * dot_count)
    marker = "." if len(x) < 50 else ""
    return axes.plot(x, y, color=f"C{index}", linestyle=dashes, marker=marker, lw=1)[0]


def add_legend(figure: Figure, lines: Mapping[str, Line2D]) -> None:
    """Add a legend of {label: line} below `figure`, unless the only label is empty."""
    lines = {f" {label}": lines[label] for label in lines if label}  # A first "_" would hide it.
    if not lines:
        return
    characters_per_row = 11 * figure.get_figwidth()
    characters_per_entry = max(map(len, lines)) + 9
    ncols = max(1, min(len(lines), int(characters_per_row / characters_per_entry)))
    figure.legend(lines.values(), lines, loc="outside lower center", ncols=ncols, handlelength=4)


def label_results(results: Mapping[str, object]) -> Mapping[str, Mapping[str, object]]:
    """Return `results` as {label: result}. A single result gets the empty label."""
    labelled = {label: value for label, value in results.items() if isinstance(value, Mapping)}
    return labelled if len(labelled) == len(results) else {"": results}


# The optional packages. Nothing above this line depends on them.


def __getattr__(name: str) -> object:
    """Import `plots.compare_runs`, which reads run directories, on first use."""
    if name == "compare_runs":
        return import_module("experiment.figures").compare_runs
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


if __name__ == "__main__":
    from experiment.commands import draw_figures

    draw_figures()

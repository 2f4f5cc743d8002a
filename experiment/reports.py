"""The text that a run prints: its results beside the published values."""

import math
from collections.abc import Mapping, Sequence
from itertools import zip_longest
from typing import cast

import actor_critic
from experiment.algorithms import Config
from realaigym.leaderboards import RECORDS, Leaderboard, get_leaderboard
from realaigym.models import Model, resolve_model

# fmt: off
PAPER_RESULTS = dict(  # Table 2 and Figure 2
    swingup_time=1.95, max_torque=5.0, energy=14.44, integrated_torque=5.92, torque_cost=25.44,
    torque_smoothness=1.452, velocity_cost=34.79, score=0.815, robustness=0.226)
# fmt: on
BLOG_RETURNS = {200: -1062, 500: -215, 1000: -151, 2000: -146}  # episodes: mean of the last 100
SAC_RETURN = -143.7  # Stable-Baselines3's SAC after 20,000 steps, from benchmarks/speed.py
OPTIMAL_RETURN = -137.6  # from benchmarks/optimum.py
OPTIONAL_KEYS = (  # They depend on the leaderboard, and on the release that wrote the run.
    *("robustness", "robustness_held", "combined_faults", "trials_held", "trials_smoothness"),
    *("peak_speed", "peak_turns"),
)


def format_report(results: Mapping[str, object], config: Config, model: Model = None) -> str:
    """Return the report of a run with `config`, evaluated with the changes `model` to its robot.

    Raise KeyError if `results` is incomplete.
    """
    if isinstance(config, actor_critic.Config):
        return format_pendulum_report(results, config.episodes)
    leaderboard = config.leaderboard._replace(model=resolve_model(config.model, model))
    report = format_swing_up_report(results, leaderboard)
    joint = 1 - config.model.joint
    if torque := config.model.compensated_friction[joint] * math.pi / 2:
        report += f"\nA second motor drives joint {joint + 1} against friction: {torque:.2g} Nm."
    return report


def is_balanced(results: Mapping[str, object]) -> bool:
    """Return whether the `results` of either algorithm are of a policy that balances."""
    return bool(results.get("balanced")) or cast(float, results.get("balanced_share", 0)) >= 0.99


def format_swing_up_report(results: Mapping[str, object], leaderboard: Leaderboard) -> str:
    """Return `results` as a table, beside the published values of an official `leaderboard`."""
    robot, benchmark, _ = leaderboard
    title = f"{robot} {benchmark}" + ("" if leaderboard.is_official else ", custom model")
    references = {}
    if leaderboard == get_leaderboard("pendubot", "v1"):
        references["paper"] = PAPER_RESULTS
    if leaderboard.is_official and (robot, benchmark) in RECORDS:
        references["record"] = RECORDS[robot, benchmark]

    rows: list[list[object]] = [[title, "this run", *references]]
    for key in *leaderboard.rules.criteria, "score", *(k for k in OPTIONAL_KEYS if k in results):
        rows.append([key, results[key], *(column.get(key, "") for column in references.values())])
    lines = [format_table(rows)]
    if leaderboard.rules.has_hardware_sensors:
        lines.append("These results are from a simulation of the hardware.")
    reason = results["reason"] or "the arm is not upright for the last 2 s"
    lines.append("The robot is balanced." if results["balanced"] else f"NOT BALANCED: {reason}.")
    return "\n".join(lines)


def format_pendulum_report(results: Mapping[str, object], episode_count: int) -> str:
    """Return `results` as a table, beside the blog's return after `episode_count` episodes."""
    rows: list[list[object]] = [
        ["Pendulum-v1", "this run", "blog", "SAC", "optimum"],
        ["mean_return", results["mean_return"], "", SAC_RETURN, OPTIMAL_RETURN],
        ["last_100_return", results["last_100_return"] or "", BLOG_RETURNS.get(episode_count, "")],
    ]
    fraction = cast(float, results["balanced_share"])
    status = "Balanced:" if is_balanced(results) else "NOT BALANCED: only"
    note = "last_100_return is the mean of the last 100 training episodes, with exploration noise."
    return f"{format_table(rows)}\n{note}\n{status} {fraction:.1%} of 1,000 episodes end upright."


def format_table(rows: Sequence[Sequence[object]]) -> str:
    """Return `rows` as aligned text, with floats to four significant digits."""
    cells = [[f"{c:.4g}" if isinstance(c, float) else str(c) for c in row] for row in rows]
    widths = [max(map(len, column)) for column in zip_longest(*cells, fillvalue="")]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)

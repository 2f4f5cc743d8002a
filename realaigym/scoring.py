"""RealAIGym's performance criteria and score, computed from trajectories."""

import math
from collections.abc import Sequence
from typing import TypedDict, cast

import numpy as np

from pendulum_rl import Array, DoublePendulum, Trajectory, wrap_angle
from realaigym.leaderboards import Leaderboard

BALANCE_DURATION = 2.0  # s; an episode is balanced if the arm is upright for this long at its end
SAFETY_LIMITS = (4 * np.pi, 4 * np.pi, 20.0, 20.0)  # rad and rad/s; the real robot's safety stop


class Performance(TypedDict):
    """The score of a controller. The dict also has each criterion, or None if it is not finite."""

    score: float
    balanced: bool
    reason: str  # why the score is 0 or the safety stop would trigger, or ""
    peak_speed: float  # rad/s, of either joint
    peak_turns: float  # the largest angle of either joint, in revolutions


def compute_criteria(trajectory: Trajectory, model: DoublePendulum) -> dict[str, float]:
    """Return all criteria in SI units. Sums are over both joints, and all rows but the last."""
    t, x, u = trajectory
    dt = np.diff(t)[:, None]
    is_upright = model.is_upright(x)
    low_rows = np.flatnonzero(~is_upright[:-1])
    return {
        "swingup_time": t[low_rows[-1] + 1 if low_rows.size else 0],
        "max_torque": abs(u).max(),
        "energy": abs(u[:-1] * wrap_angle(np.diff(x[:, :2], axis=0))).sum(),
        "integrated_torque": (abs(u[:-1]) * dt).sum(),
        "torque_cost": (u[:-1] ** 2 * dt).sum(),
        "torque_smoothness": np.diff(u, axis=0).std(axis=0).sum(),
        "velocity_cost": (x[:-1, 2:] ** 2 * dt).sum(),
        "uptime": dt[is_upright[1:]].sum(),
    }


def is_balanced(trajectory: Trajectory, model: DoublePendulum) -> bool:
    """Return whether the arm is upright for the last BALANCE_DURATION seconds.

    This is stricter than the official rules, which accept an arm that rotates through the top.
    """
    final_states = trajectory.state[trajectory.time >= trajectory.time[-1] - BALANCE_DURATION]
    return bool(model.is_upright(final_states).all())


def compute_peaks(trajectory: Trajectory) -> Array:
    """Return the (4,) largest magnitudes of the state, with unwrapped angles."""
    angles, speeds = trajectory.state[:, :2], trajectory.state[:, 2:]
    angles = wrap_angle(angles[0]) + np.cumsum(wrap_angle(np.diff(angles, axis=0)), axis=0)
    return np.concatenate([np.nanmax(abs(x), axis=0, initial=0) for x in (angles, speeds)])


def score_trajectories(trajectories: Sequence[Trajectory], leaderboard: Leaderboard) -> Performance:
    """Score the mean criteria of `trajectories`, which have the same time stamps.

    `balanced` is True if it holds for the majority of them.
    """
    rules, model = leaderboard.rules, leaderboard.model
    with np.errstate(all="ignore"):  # Overflow is reported in `reason`.
        criteria = [compute_criteria(trajectory, model) for trajectory in trajectories]
        peaks = np.max([compute_peaks(trajectory) for trajectory in trajectories], axis=0)
    means = {name: float(np.mean([row[name] for row in criteria])) for name in rules.criteria}

    end_time = trajectories[0].time[-1]
    reason = ""
    if not math.isfinite(sum(means.values())):
        reason = "the state diverged"
    elif end_time < rules.duration - 0.1:
        reason = f"the trajectory ends at {end_time:.3g} s, before {rules.duration - 0.1:g} s"
    elif means.get("swingup_time", 0) >= end_time:
        reason = "the arm is not upright at the end"
    score = 0.0 if reason else rules.compute_score(means)

    if rules.has_hardware_sensors and (peaks > SAFETY_LIMITS).any():
        reason = "the arm exceeds the safety stop's limits of 20 rad/s and 2 turns"
    balanced_rate = np.mean([is_balanced(trajectory, model) for trajectory in trajectories])
    balanced = bool(balanced_rate > 0.5 and not reason)
    results = {name: mean if math.isfinite(mean) else None for name, mean in means.items()}
    results |= dict(peak_speed=float(max(peaks[2:])), peak_turns=float(max(peaks[:2]) / math.tau))
    return cast(Performance, dict(results, score=score, balanced=balanced, reason=reason))

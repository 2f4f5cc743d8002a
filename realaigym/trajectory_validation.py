"""Validation that a trajectory is one complete episode from hanging, in SI units.

The scores reward low time, speed and torque, so a log with missing rows or wrong units could exceed
the records. The tolerances here are several times what the published logs need.
"""

from pathlib import Path

import numpy as np

from pendulum_rl import ROBOTS, DoublePendulum, Trajectory, wrap_angle
from realaigym.leaderboards import Leaderboard
from realaigym.scoring import compute_criteria
from realaigym.simulation import MAX_RESET_SHIFT, RESET_DURATION, RESET_TIMES

MAX_TIME_STEP = 0.05  # s; clock jitter may lengthen a step of the slowest logs by half


def validate_trajectory(path: str | Path, trajectory: Trajectory, leaderboard: Leaderboard) -> None:
    """Raise a ValueError that names `path` and the first inconsistency in `trajectory`."""
    rules, model = leaderboard.rules, leaderboard.model
    try:
        with np.errstate(all="ignore"):  # Invalid files can overflow.
            validate_time(trajectory)
            validate_initial_state(trajectory, model)
            validate_kinematics(trajectory, model)
            if not rules.has_resets:
                validate_torques(trajectory, model, may_be_pushed=rules.has_hardware_sensors)
            elif (end_time := trajectory.time[-1]) > rules.duration + 0.1:
                raise ValueError(f"it ends at {end_time:g} s, after {rules.duration:g} s")
            elif rules.hardware_model:
                return  # Its resets have no schedule, and their torques may be missing from a log.
            else:
                validate_resets(trajectory)
            validate_momentum(trajectory, model)
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None


def validate_time(trajectory: Trajectory) -> None:
    """Require time stamps in s that start at 0, and have no gap after the arm starts to move."""
    t, x, _ = trajectory
    dt = np.diff(t)
    if np.median(dt) >= 0.5:
        raise ValueError(f"the time step is {np.median(dt):g}; its unit must be seconds")
    if not -0.002 <= t[0] <= MAX_TIME_STEP:
        raise ValueError(f"time starts at {t[0]:g}; it must be seconds from the episode's start")
    if np.mean(dt == 0) > 0.25:
        raise ValueError(f"{np.mean(dt == 0):.0%} of the rows repeat the previous time stamp")
    has_moved = np.maximum.accumulate(abs(wrap_angle(x[1:, :2] - x[0, :2])).max(axis=1)) > 0.01
    is_gap = has_moved & (dt > max(1.001 * MAX_TIME_STEP, 1.5 * min(np.median(dt), MAX_TIME_STEP)))
    if is_gap.any():
        gap = f"from {t[is_gap.argmax()]:g} to {t[is_gap.argmax() + 1]:g} s"
        raise ValueError(f"there is a gap {gap}; the maximum time step is {MAX_TIME_STEP:g} s")


def validate_initial_state(trajectory: Trajectory, model: DoublePendulum) -> None:
    """Require an arm that hangs at rest, apart from the motor's effect before the first row."""
    t, x = max(trajectory.time[0], 0), trajectory.state[0]
    max_speed = t * model.max_torque / model.min_inertia.item()
    if abs(wrap_angle(x[:2])).max() > 0.05 + min(max_speed * t / 2, 0.2):
        convention = "by convention, both are 0 rad when hanging, and the first is pi when upright"
        raise ValueError(f"the initial angles are ({x[0]:.3g}, {x[1]:.3g}); {convention}")
    if abs(x[2:]).max() > 2 + max_speed:
        raise ValueError(f"the initial speeds are ({x[2]:.3g}, {x[3]:.3g}), not 0 rad/s")


def validate_kinematics(trajectory: Trajectory, model: DoublePendulum) -> None:
    """Require each change in angle to be approximately the mean speed times the time step."""
    t, x, _ = trajectory
    if (max_speed := abs(x[:, 2:]).max()) > 50 / model.time_scale:
        raise ValueError(f"a speed of {max_speed:.4g} suggests degrees; the unit must be rad/s")
    measured = wrap_angle(np.diff(x[:, :2], axis=0))
    expected = (x[1:, 2:] + x[:-1, 2:]) / 2 * np.diff(t)[:, None]
    excess = (abs(measured - expected) - abs(expected)).max(axis=1)
    if excess.max() > 0.5:
        cause = "either rows are missing there, or the angles are in degrees instead of rad"
        raise ValueError(f"the angles are discontinuous at {t[excess.argmax()]:g} s; {cause}")
    for joint in 0, 1:
        if np.ptp(measured[:, joint].cumsum()) > 0.5:
            # Sum blocks of 20 rows, which averages out sensor noise and clock jitter.
            blocks = np.arange(0, len(measured), 20 if len(measured) > 1000 else 1)
            changes = np.add.reduceat(measured[:, joint], blocks)
            expected_changes = np.add.reduceat(expected[:, joint], blocks)
            ratio = changes @ expected_changes / (changes @ changes)
            if not 0.7 < ratio < 1.4:
                finding = f"joint {joint + 1}'s speeds are {ratio:.2g} times its angle's derivative"
                raise ValueError(f"{finding}; the units are s, rad and rad/s")


def validate_torques(trajectory: Trajectory, model: DoublePendulum, may_be_pushed: bool) -> None:
    """Require torques in Nm on the driven joint, which do enough work to lift the arm."""
    driven, passive = trajectory.torque[:, model.joint], trajectory.torque[:, 1 - model.joint]
    if passive @ passive > 4 * (driven @ driven):
        robot = ROBOTS[1 - model.joint]
        raise ValueError(f"the torque is on passive joint {2 - model.joint}; use --robot {robot}")
    if abs(trajectory.torque).max() > 20 * model.max_torque:
        raise ValueError(f"a torque reaches {abs(trajectory.torque).max():.4g}; the unit is Nm")

    _, x, u = trajectory
    row = model.is_upright(x).argmax()  # the first upright one, or 0
    required = model.energy(x[row]) - model.energy(x[0])
    work = np.sum(u[:row] * wrap_angle(np.diff(x[: row + 1, :2], axis=0)))
    if may_be_pushed:  # Pushes do unlogged work, so use the weaker bound on the total.
        required = min(required, 2 * model.top_energy)
        work = compute_criteria(trajectory, model)["energy"]
    if work < 0.8 * required:
        finding = f"the torques do {work:.2g} J of work, and the swing-up takes {required:.2g} J"
        raise ValueError(f"{finding}; their unit is Nm, and --model sets another robot")


def validate_momentum(trajectory: Trajectory, model: DoublePendulum) -> None:
    """Require the angular momentum about the pivot to change by the motor's and gravity's torques.

    The test is on the median over intervals of 1 s, so that friction and pushes can pass.
    """
    t, x, u = trajectory
    M11, M12, _ = model.compute_mass_matrix(x[:, 1])
    momentum = M11 * x[:, 2] + M12 * x[:, 3]
    net_torque = u[:, 0] - model.compute_gravity_torques(x[:, 0], x[:, 1])[0]
    unexplained = momentum[1:] - np.cumsum(net_torque[:-1] * np.diff(t))
    errors = abs(np.diff(np.interp(np.arange(0, t[-1]), t[1:], unexplained)))  # Nm
    if len(errors) > 2 and np.median(errors) > 0.3 * model.top_energy:
        finding = f"the motion needs {np.median(errors):.2g} Nm that the torques do not supply"
        raise ValueError(f"{finding}; angles must be in rad, not revolutions, or use --model")


def validate_resets(trajectory: Trajectory) -> None:
    """Require motion near each of v3's reset times."""
    t, x, _ = trajectory
    motion_times = t[abs(x[:, 2:]).max(axis=1) > 1]
    tolerance = MAX_RESET_SHIFT + RESET_DURATION
    for reset_time in RESET_TIMES[t[-1] > RESET_TIMES + tolerance]:
        if not (abs(motion_times - reset_time) < tolerance).any():
            raise ValueError(f"no reset near {reset_time:g} s; is it a log for v3-hardware?")

"""Score any controller, or a trajectory file, by the rules of the RealAIGym benchmark.

`python realai.py FILE.csv... --benchmark BENCHMARK` scores and ranks trajectory files.

The functions share these parameters:

    controller   A `pendulum_rl.Controller`.
    robot        "pendubot" or "acrobot".
    benchmark    "v1", "v2", "v3" or "v2-hardware", and for files also "v3-hardware".
    model        Changes to the robot in SI units: a dict, a parameter file, or a `DoublePendulum`.
    seed         The seed of the noise, pushes and resets.

A trained controller, `lqr.HandOver` and `lqr.Observer` are scored on the robot that they were built
for, and any other controller on the official one. The default leaderboard is a trained controller's
own, or else v1.
"""

from pathlib import Path

from dqn import validate_choice
from pendulum_rl import MODELS, ROBOTS, Controller
from realaigym.leaderboards import SIMULATED_BENCHMARKS, Leaderboard, get_leaderboard
from realaigym.models import Model, resolve_model
from realaigym.robustness import Robustness, run_suite
from realaigym.scoring import Performance, score_trajectories
from realaigym.simulation import collect_trajectories, simulate_scored_episodes
from realaigym.trajectory_csv import read_trajectory
from realaigym.trajectory_validation import validate_trajectory


def performance(
    controller: Controller, robot: str = "", benchmark: str = "", model: Model = None, seed: int = 0
) -> Performance:
    """Return the leaderboard's criteria, the `score`, and whether the arm ends `balanced`."""
    leaderboard = resolve_leaderboard(controller, robot, benchmark, model)
    steps = simulate_scored_episodes(controller, leaderboard, seed)
    return score_trajectories(collect_trajectories(steps), leaderboard)


def robustness(
    controller: Controller, robot: str = "", benchmark: str = "", model: Model = None, seed: int = 0
) -> Robustness:
    """Return the `robustness` score, with its `categories` and `sweeps`."""
    return run_suite(controller, resolve_leaderboard(controller, robot, benchmark, model), seed)


def score_file(
    path: str | Path, benchmark: str, robot: str = "pendubot", model: Model = None
) -> Performance:
    """Score the CSV file at `path`. Raise ValueError unless it holds one complete episode."""
    leaderboard = get_leaderboard(robot, benchmark, model)
    trajectory = read_trajectory(path)
    validate_trajectory(path, trajectory, leaderboard)
    return score_trajectories([trajectory], leaderboard)


def resolve_leaderboard(
    controller: Controller, robot: str, benchmark: str, model: Model
) -> Leaderboard:
    """Return the leaderboard of these parameters, on the robot that `controller` is built for."""
    trained_on = getattr(controller, "board", None)
    own_model = getattr(controller, "nominal_model", None)
    robot = robot or ROBOTS[own_model.joint if own_model else 0]
    benchmark = benchmark or (trained_on.benchmark if trained_on else "v1")
    official = get_leaderboard(robot, validate_choice("benchmark", benchmark, SIMULATED_BENCHMARKS))
    if own_model and own_model.joint != official.model.joint:
        raise ValueError(f"robot={robot!r}, but the controller drives the other joint")
    # v2 and v2-hardware have the same links. The hardware's friction is part of its rules.
    same_design = [other for other in MODELS.values() if other.m1 == official.model.m1]
    base = own_model if own_model and own_model not in same_design else official.model
    return official._replace(model=resolve_model(base, model))


if __name__ == "__main__":
    from experiment.commands import score_files

    score_files()

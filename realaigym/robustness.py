"""Robustness to faults: RealAIGym's suite of single faults, and two tests with combined faults."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import NamedTuple, TypedDict, TypeVar

import numpy as np

from pendulum_rl import Array, Controller, DoublePendulum, compute_goal_error
from realaigym import simulation
from realaigym.leaderboards import Leaderboard
from realaigym.models import sample_models
from realaigym.scoring import BALANCE_DURATION, score_trajectories
from realaigym.simulation import ControlStep, Faults, collect_trajectories, simulate

SCALED_PARAMETERS = ("r1", "r2", "m2", "I1", "I2")  # swept relative to their nominal values

Parameters = TypeVar("Parameters", DoublePendulum, Faults)


class Sweep(NamedTuple):
    """The values at which one fault is tested."""

    category: str
    values: Array
    repeats: int = 1  # episodes per value, of which more than half must succeed


class Robustness(TypedDict):
    """The result of the suite."""

    robustness: float  # the mean of the categories' success rates
    categories: dict[str, float]
    sweeps: dict[str, dict[str, list[float]]]  # for each fault, its "values" and which "passed"
    robustness_held: float  # the same mean, if an episode must end balanced to succeed


def create_suite(leaderboard: Leaderboard) -> dict[str, Sweep]:
    """Return {fault: sweep} for `leaderboard`, in the units of `DoublePendulum` and `Faults`."""
    model = leaderboard.model
    factors = np.linspace(0.75, 1.25, 21)
    suite = {
        "Ir": Sweep("model", np.linspace(0, 1e-4, 21)),
        "b1": Sweep("model", np.linspace(-0.1, 0.1, 21)),
        "b2": Sweep("model", np.linspace(-0.1, 0.1, 21)),
        "cf1": Sweep("model", np.linspace(-0.2, 0.2, 21)),
        "cf2": Sweep("model", np.linspace(-0.2, 0.2, 21)),
        **{name: Sweep("model", factors * getattr(model, name)) for name in SCALED_PARAMETERS},
        "velocity_noise": Sweep("velocity_noise", np.linspace(0, 0.5, 21), repeats=10),
        "torque_noise": Sweep("torque_noise", np.linspace(0, 1.1, 21), repeats=10),
        "response": Sweep("response", np.linspace(0.1, 2, 21)),
        "delay": Sweep("delay", np.arange(21.0)),
    }
    if leaderboard.rules.has_pushes:
        suite["push"] = Sweep("push", np.arange(1.0, 51))  # Each value indexes a random push.
    return suite


def run_suite(controller: Controller, leaderboard: Leaderboard, seed: int = 0) -> Robustness:
    """Test `controller` on `leaderboard`'s suite. `seed` determines the noise and the pushes."""
    if leaderboard.rules.has_resets:
        raise ValueError("v3 has no robustness suite; benchmark='v2' has the same robot")
    suite = create_suite(leaderboard)
    # Each episode of the batch has one fault, at one value.
    values = {name: sweep.values.repeat(sweep.repeats) for name, sweep in suite.items()}
    episode_faults = np.concatenate([[name] * len(values[name]) for name in suite])
    episode_values = np.concatenate(list(values.values()))

    def apply_faults(nominal: Parameters) -> Parameters:
        """Give each swept field of `nominal` an (n,) array, which is nominal in other episodes."""
        changes = {}
        for name in (suite.keys() - {"push"}) & vars(nominal).keys():
            changes[name] = np.where(episode_faults == name, episode_values, getattr(nominal, name))
        return replace(nominal, **changes)  # type: ignore[arg-type]

    rng = np.random.default_rng(seed)
    push = sample_pushes(rng, episode_faults == "push") if "push" in suite else None
    plant, faults = apply_faults(leaderboard.model), apply_faults(Faults(push=push))
    steps = simulate(controller, plant, np.zeros((len(episode_faults), 4)), faults, rng)
    has_succeeded, ends_balanced = check_success(steps, leaderboard)
    score, categories, sweeps = aggregate_success_rates(suite, episode_faults, has_succeeded)
    held, _, _ = aggregate_success_rates(suite, episode_faults, ends_balanced)
    return Robustness(robustness=score, categories=categories, sweeps=sweeps, robustness_held=held)


def sample_pushes(rng: np.random.Generator, is_pushed: Array) -> Callable[[float], Array]:
    """Return a function from the time in s to (n,) torques in Nm, 0 outside the mask `is_pushed`.

    Officially there are six Gaussian pulses, of which a random three act on the driven joint.
    """
    n = is_pushed.sum()
    centres = rng.permuted(rng.uniform(1, 1.5, (n, 6)).cumsum(axis=1), axis=1)[:, :3]
    widths = rng.uniform(0.05, 0.1, (n, 3))
    peaks = rng.uniform(0.5, 5, (n, 3)) * rng.choice((-1, 1), (n, 3))

    def compute_push(t: float) -> Array:
        torque = np.zeros(len(is_pushed))
        torque[is_pushed] = (peaks * np.exp(-(((t - centres) / widths) ** 2) / 2)).sum(axis=1)
        return torque

    return compute_push


def check_success(steps: Iterable[ControlStep], leaderboard: Leaderboard) -> tuple[Array, Array]:
    """Return two (n,) masks for a simulation's `steps`: official success, and ending balanced."""
    rules = leaderboard.rules
    has_reached_goal = np.array(False)
    ends_balanced = np.array(True)
    for step in steps:
        state = step.next_state
        if rules.succeeds_at_any_step and not has_reached_goal.all():
            has_reached_goal = has_reached_goal | is_near_goal(state, *rules.goal_tolerance)
        if step.t >= rules.duration - BALANCE_DURATION:
            ends_balanced = ends_balanced & leaderboard.model.is_upright(state)
    has_reached_goal = has_reached_goal | is_near_goal(state, *rules.goal_tolerance)
    has_diverged = np.isnan(state[:, 0])
    return has_reached_goal & ~has_diverged, ends_balanced


def is_near_goal(state: Array, max_angle: float, max_speed: float) -> Array:
    """Return an (n,) mask of the (n, 4) states within `max_angle` rad and `max_speed` rad/s."""
    q1, q2, v1, v2 = abs(compute_goal_error(state)).T
    return (q1 < max_angle) & (q2 < max_angle) & (v1 < max_speed) & (v2 < max_speed)


def aggregate_success_rates(
    suite: dict[str, Sweep], episode_faults: Array, has_succeeded: Array
) -> tuple[float, dict[str, float], dict[str, dict[str, list[float]]]]:
    """Return the `robustness`, the `categories` and the `sweeps` of a `Robustness`.

    `episode_faults` (n,) names each episode's fault, and `has_succeeded` is an (n,) mask.
    """
    by_category: dict[str, list[bool]] = {}
    by_fault = {}
    for name, sweep in suite.items():
        rates = has_succeeded[episode_faults == name].reshape(-1, sweep.repeats).mean(axis=1)
        by_fault[name] = {"values": sweep.values.tolist(), "passed": (rates > 0.5).tolist()}
        by_category.setdefault(sweep.category, []).extend(rates > 0.5)
    categories = {name: float(np.mean(passed)) for name, passed in by_category.items()}
    return sum(categories.values()) / len(categories), categories, by_fault


# Combined faults. These tests are this project's, not part of RealAIGym.


def run_combined_faults(
    controller: Controller, leaderboard: Leaderboard, n: int = 200, seed: int = 0
) -> float:
    """Return the fraction of `n` episodes that end balanced, with random states and all faults."""
    rng = np.random.default_rng(seed)
    model, scale = leaderboard.model, leaderboard.scale
    plant = replace(
        sample_models(model, rng, n, mass_error=0.05),
        b1=model.b1 + rng.uniform(0, 0.02, n) * scale.torque * scale.time,
        b2=model.b2 + rng.uniform(0, 0.005, n) * scale.torque * scale.time,
        cf1=model.cf1 + rng.uniform(0, 0.05, n) * scale.torque,
        cf2=model.cf2 + rng.uniform(0, 0.02, n) * scale.torque,
    )
    initial_state = rng.uniform(-1, 1, (n, 4)) * (np.pi, np.pi, 2 / scale.time, 2 / scale.time)
    faults = Faults(
        delay=rng.integers(0, 6, n),
        velocity_noise=0.1,
        torque_noise=0.2 * scale.torque,
        encoder_step=simulation.ENCODER_STEP,
        stale_rate=rng.uniform(0, 0.2, n),
        clock_jitter=0.0005,
    )
    steps = simulate(controller, plant, initial_state, faults, rng)
    _, ends_balanced = check_success(steps, leaderboard)
    return float(ends_balanced.mean())


def run_hardware_trials(
    controller: Controller, leaderboard: Leaderboard, n: int = 200, seed: int = 0
) -> dict[str, float]:
    """Simulate `n` episodes from hanging, with the real robot's sensor faults and model errors.

    `trials_held` is the fraction that end balanced and never trigger the safety stop.
    `trials_smoothness` is their mean torque smoothness, in Nm.
    """
    rng = np.random.default_rng(seed)
    model = leaderboard.model
    plant = sample_models(model, rng, n, mass_error=0.05, friction_error=0.2)
    steps = simulate(controller, plant, np.zeros((n, 4)), simulation.HARDWARE_FAULTS, rng)
    episodes = collect_trajectories(steps)
    results = [score_trajectories([episode], leaderboard) for episode in episodes]
    rows = [[result["balanced"], result.get("torque_smoothness")] for result in results]
    held, smoothness = np.array(rows, float).mean(axis=0).tolist()
    return dict(trials_held=held, trials_smoothness=smoothness)

"""The blog's next step: how the start and the end of sigma change convergence.

The loop and all other values are the blog's. The runs have 500 episodes, where the blog's longest
has 2,000, because its question is about shorter training.
"""

import numpy as np

import actor_critic
import plots
from pendulum_rl import Pendulum

SCHEDULES = [(0.5, 0.1), (0.25, 0.1), (2, 0.1), (0.5, 0.5), (1, 0.5)]  # (start, end) in Nm


def train(**options):
    """Return the trained agent, and the history of its training returns."""
    config = actor_critic.Config("blog", **options)
    state = actor_critic.create_training_state(config)
    agent = actor_critic.train(config, state=state)
    return agent, {name: np.array(column) for name, column in state.history.items()}


def find_convergence_episode(returns):
    """Return the first episode at which the mean of the last 50 `returns` exceeds -300."""
    has_converged = np.convolve(returns, np.ones(50) / 50, "valid") > -300
    return 50 + has_converged.argmax() if has_converged.any() else np.inf


def main(seeds=range(501, 509), episodes=500, schedules=SCHEDULES):
    groups, medians = {}, {}
    for start, end in schedules:
        label = f"sigma {start} to {end}"
        options = dict(episodes=episodes, sigma_start=start, sigma_end=end)
        agents, groups[label] = zip(*(train(seed=seed, **options) for seed in seeds), strict=True)
        returns = [Pendulum.run_episodes(agent, Pendulum.make_grid())[0].mean() for agent in agents]
        convergence = [find_convergence_episode(history["return"]) for history in groups[label]]
        medians[start, end] = np.median(returns)
        print(f"{label}: above -300 after {np.median(convergence):.0f} episodes", end="; ")
        print(f"mean_return {medians[start, end]:.0f} ({min(returns):.0f} to {max(returns):.0f})")
    plots.save(plots.learning_curves(groups), "blog_exploration.png")
    return medians


if __name__ == "__main__":
    main()

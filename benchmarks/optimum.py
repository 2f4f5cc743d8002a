"""Pendulum's best possible mean return, by dynamic programming on the true model."""

import numpy as np

from pendulum_rl import Pendulum

ANGLE_COUNT, SPEED_COUNT = 240, 241


def find_grid_corners(states):
    """Return the four grid points around each state and their bilinear weights, each (4, n)."""
    i, di = np.divmod((states[:, 0] + np.pi) / (2 * np.pi) * ANGLE_COUNT, 1)
    j, dj = np.divmod((states[:, 1] / Pendulum.MAX_SPEED + 1) / 2 * (SPEED_COUNT - 1), 1)
    index = [
        (i + a) % ANGLE_COUNT * SPEED_COUNT + np.minimum(j + b, SPEED_COUNT - 1)
        for a in (0, 1)
        for b in (0, 1)
    ]
    return np.array(index, int), np.array([a * b for a in (1 - di, di) for b in (1 - dj, dj)])


def compute_transitions(states, torques):
    steps = (Pendulum.step(states, np.full(len(states), torque)) for torque in torques)
    return [(reward, *find_grid_corners(next_states)) for next_states, reward in steps]


def compute_action_values(value, transitions):
    return np.array([r + (value[index] * weight).sum(axis=0) for r, index, weight in transitions])


def compute_optimal_policy():
    angle = np.linspace(-np.pi, np.pi, ANGLE_COUNT, endpoint=False).repeat(SPEED_COUNT)
    speed = np.tile(np.linspace(-Pendulum.MAX_SPEED, Pendulum.MAX_SPEED, SPEED_COUNT), ANGLE_COUNT)
    transitions = compute_transitions(np.column_stack([angle, speed]), np.linspace(-2, 2, 9))
    value, torques = np.zeros(ANGLE_COUNT * SPEED_COUNT), np.linspace(-2, 2, 41)
    for _ in range(Pendulum.HORIZON):
        value = compute_action_values(value, transitions).max(axis=0)

    def policy(observations):
        cos, sin, speed = observations.T
        states = np.column_stack([np.arctan2(sin, cos), speed])
        return torques[
            compute_action_values(value, compute_transitions(states, torques)).argmax(axis=0)
        ]

    return policy


if __name__ == "__main__":
    policy, rng = compute_optimal_policy(), np.random.default_rng(0)
    grid_returns, _ = Pendulum.run_episodes(policy, Pendulum.make_grid())
    print(f"optimal mean_return: {grid_returns.mean():.1f}")
    returns = Pendulum.run_episodes(policy, Pendulum.sample_initial_states(rng, 4000))[0]
    print(f"standard error of a 100-episode mean: {returns.std() / 10:.1f}")
    for episodes in 1000, 10_000:
        sampled_runs = rng.choice(returns, (200, episodes))
        windows = [
            np.convolve(run_returns, np.full(100, 0.01), "valid").max()
            for run_returns in sampled_runs
        ]
        print(f"median best 100-episode window in {episodes} episodes: {np.median(windows):.1f}")

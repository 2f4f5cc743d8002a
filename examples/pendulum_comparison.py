"""Four controllers on Pendulum, beside the optimum. Does a stronger approximator help?

It needs only the five files. `python examples/pendulum_comparison.py [SEED]`
"""

import sys

import numpy as np

import actor_critic
import dqn
import lqr
import plots
from pendulum_rl import Pendulum

OPTIMAL_RETURN = -137.6  # from benchmarks/optimum.py
TORQUES = np.linspace(-2, 2, 3)  # Nm, one per action of the DQN
INPUT_SCALES = (1, 1, 2)  # of cos, sin and speed
GRAVITY_TERM, TORQUE_TERM = 15, 3  # acceleration = 3 g / (2 l) sin(angle) + 3 / (m l^2) u
K, _ = lqr.lqr([[0, 1], [GRAVITY_TERM, 0]], [0, TORQUE_TERM], np.diag([1, 0.1]), 0.1)


class DiscretePendulum:
    """A `dqn.Environment` of n pendulums."""

    actions = len(TORQUES)

    def __init__(self, n, rng):
        self.pendulums = actor_critic.VectorPendulum(n, rng)

    @property
    def observation(self):
        return Pendulum.observe(self.pendulums.state) / INPUT_SCALES

    def step(self, actions):
        s_next, reward, _ = self.pendulums.step(TORQUES[actions], lambda *episode: None)
        return s_next / INPUT_SCALES, reward, np.ones(len(actions))  # No state is terminal.


def compute_huber_loss(error):
    slope = error.clip(-1, 1)
    return slope * (error - slope / 2), slope


def train_dqn(seed, epochs):
    options = dict(epochs=epochs, batch=256, depth=3, learning_rate=0.006, final_rate=0)
    env = DiscretePendulum(64, np.random.default_rng([seed, 1]))
    Q = dqn.learn(env, dqn.Hyperparameters(seed, **options), loss=compute_huber_loss)
    return lambda observations: TORQUES[Q(observations / INPUT_SCALES).argmax(axis=1)]


def compute_classical_torque(observations):
    """Pump the energy to its upright value, and switch to the LQR near upright."""
    cos, sin, speed = observations.T
    energy_deficit = GRAVITY_TERM * (1 - cos) - speed**2 / 2
    lqr_torque = np.column_stack([np.arctan2(sin, cos), speed]) @ -K[0]
    return np.where(cos > 0.9, lqr_torque, energy_deficit * np.sign(speed))


def main(seed=0, epochs=25, episodes=2000):
    policies = {"DQN": train_dqn(seed, epochs), "energy shaping and LQR": compute_classical_torque}
    for preset in "blog", "default":
        config = actor_critic.Config(preset, seed=seed, episodes=episodes)
        policies[f"actor-critic, {preset} preset"] = actor_critic.train(config)

    figure = plots.create_figure(9, 5)
    axes = figure.add_subplot(xlabel="initial angle from upright (rad)", ylabel="mean return")
    grid = Pendulum.make_grid(100, 10)
    mean_returns = {}
    for name, policy in policies.items():
        returns, _ = Pendulum.run_episodes(policy, grid)
        mean_returns[name] = returns.mean()
        label = f"{name}: {returns.mean():.1f}"
        axes.plot(grid[:100, 0], returns.reshape(10, 100).mean(axis=0), label=label)
        print(label)
    print(f"optimum: {OPTIMAL_RETURN}")
    axes.legend(title=f"mean over all angles (optimum: {OPTIMAL_RETURN})")
    plots.save(figure, "pendulum_comparison.png")
    return mean_returns


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))

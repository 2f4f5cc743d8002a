"""The paper's claim that logarithmic actions balance more precisely than linear ones.

DQN only balances here, without the LQR: episodes start near upright, and end when the arm falls.
The robot, the nine actions, the step and the quadratic cost are the paper's.
"""

import numpy as np

import dqn
import plots
from pendulum_rl import GOAL, MODELS

MODEL = MODELS["pendubot", "v1"]
DT = 0.01  # s
LEVELS = 5 * np.logspace(-1, 0, 4)
SPACINGS = {"logarithmic": np.r_[-LEVELS[::-1], 0, LEVELS], "linear": np.linspace(-5, 5, 9)}  # Nm
INPUT_SCALES = (0.2, 0.2, 2, 2)  # rad and rad/s


class Balance:
    """A `dqn.Environment` whose reward decreases with the paper's cost, and is 0 after a fall."""

    def __init__(self, torques, n, rng):
        self.torques, self.n, self.rng = torques, n, rng
        self.actions = len(torques)
        self.error = self.sample_initial_errors()
        self.observation = self.error / INPUT_SCALES

    def sample_initial_errors(self):
        return self.rng.uniform(-0.1, 0.1, (self.n, 4))

    def step(self, actions):
        error = MODEL.step(GOAL + self.error, self.torques[actions], DT) - GOAL
        cost = error**2 @ (10, 10, 0.064, 0.048) + 1e-4 * self.torques[actions] ** 2
        terminated = abs(error[:, :2]).max(axis=1) > 0.8
        has_ended = terminated | (self.rng.random(self.n) < 0.005)
        self.error = np.where(has_ended[:, None], self.sample_initial_errors(), error)
        self.observation = self.error / INPUT_SCALES
        return error / INPUT_SCALES, np.exp(-cost), 1.0 - terminated


def run_greedy_episodes(torques, Q):
    """Return the (500, 100, 2) angle errors in rad, of 100 episodes of 5 s."""
    error = Balance(torques, 100, np.random.default_rng(10**6)).error
    angle_errors = []
    for _ in range(500):
        next_error = MODEL.step(GOAL + error, torques[Q(error / INPUT_SCALES).argmax(axis=1)], DT)
        has_fallen = abs(error[:, :2]).max(axis=1, keepdims=True) > 0.8
        error = np.where(has_fallen, error, next_error - GOAL)
        angle_errors.append(error[:, :2])
    return np.array(angle_errors)


def main(seeds=range(501, 509), epochs=15):
    options = dict(gamma=0.98, target_every=25, learning_rate=0.002, final_rate=0, epsilon_end=0.1)
    figure = plots.create_figure(9, 5)
    axes = figure.add_subplot(xlabel="time (s)", ylabel="RMS angle error (rad)", yscale="log")
    medians = {}
    for index, (name, torques) in enumerate(SPACINGS.items()):
        balanced_fractions, rms_errors = [], []
        for seed in seeds:
            env = Balance(torques, 64, np.random.default_rng([seed, 1]))
            Q = dqn.learn(env, dqn.Hyperparameters(seed, epochs=epochs, depth=3, **options))
            errors = run_greedy_episodes(torques, Q)
            balanced_fractions.append(np.mean(abs(errors[-1]).max(axis=1) <= 0.8))
            curve = np.median(np.sqrt((errors**2).mean(axis=2)), axis=1)  # over episodes
            rms_errors.append(np.sqrt(np.mean(curve[-200:] ** 2)))
            (line,) = axes.plot(DT * np.arange(500), curve, color=f"C{index}", lw=1)
        line.set_label(f"{name}, one line per seed")
        medians[name] = np.median(rms_errors)
        print(f"{name}, by seed\n  fraction balanced: {np.round(balanced_fractions, 2)}")
        print(f"  RMS angle in the last 2 s: {np.round(rms_errors, 4)}, median {medians[name]:.4f}")
    axes.legend()
    plots.save(figure, "paper_action_spacing.png")
    return medians


if __name__ == "__main__":
    main()

"""The paper's method on one page: DQN swings the Pendubot up, and an LQR balances it.

It needs only the five files. `python examples/pendubot_minimal.py [SEED]`
"""

import sys

import numpy as np

import dqn
import lqr
import plots
from pendulum_rl import CONTROL_PERIOD, GOAL, MODELS, Trajectory, compute_goal_error

MODEL = MODELS["pendubot", "v1"]
REGULATOR = lqr.Regulator(MODEL, q_angle=1, q_speed=1, r=1, take_over=3)
TORQUES = np.linspace(-3, 3, 9)  # Nm, one per action


def observe(state):
    angles = np.column_stack([state[:, 0], state[:, 0] + state[:, 1]])  # from the vertical
    return np.hstack([np.cos(angles), np.sin(angles), state[:, 2:] / 8])


class SwingUp:
    """A `dqn.Environment`. The only reward is 1, on reaching the region where the LQR balances."""

    actions = len(TORQUES)

    def __init__(self, n, rng):
        self.n, self.rng = n, rng
        self.state = self.sample_initial_states()
        self.observation = observe(self.state)

    def sample_initial_states(self):
        centre = self.rng.integers(2, size=(self.n, 1)) * GOAL  # hanging or upright
        distance = self.rng.random((self.n, 1)) ** 0.5
        return centre + distance * self.rng.uniform(-1, 1, (self.n, 4)) * (np.pi, np.pi, 6, 10)

    def step(self, actions):
        next_state = MODEL.step(self.state, TORQUES[actions], dt=0.04)
        cost_to_go = REGULATOR.compute_cost_to_go(compute_goal_error(next_state))
        has_arrived = cost_to_go < REGULATOR.take_over
        terminated = has_arrived | (abs(next_state[:, 2:]).max(axis=1) > 20)  # too fast, rad/s
        has_ended = terminated | (self.rng.random(self.n) < 0.02)  # a random time limit
        self.state = np.where(has_ended[:, None], self.sample_initial_states(), next_state)
        self.observation = observe(self.state)
        return observe(next_state), 1.0 * has_arrived, 1.0 - terminated


class GreedyPolicy:
    def __init__(self, Q):
        self.Q = Q

    def reset(self, n):
        pass

    def __call__(self, states, t):
        return TORQUES[self.Q(observe(states)).argmax(axis=1)]


def main(seed=0):
    options = dict(gamma=0.95, epochs=12, batch=256, depth=3, learning_rate=0.003, final_rate=0)
    env = SwingUp(128, np.random.default_rng([seed, 1]))  # independent of learn's generator
    Q = dqn.learn(env, dqn.Hyperparameters(seed, **options))
    controller = lqr.HandOver(GreedyPolicy(Q), REGULATOR)

    state, rows = np.zeros((1, 4)), []  # hanging at rest
    for t in np.arange(0, 10, CONTROL_PERIOD):
        torque = controller(state, t)
        rows.append((t, state[0], (torque[0], 0), controller.is_balancing[0]))
        state = MODEL.step(state, torque)
    times, states, torques, is_balancing = map(np.array, zip(*rows, strict=True))

    events = {"hand-over to the LQR": times[is_balancing][:1]}
    is_balanced = MODEL.is_upright(states[times > 8]).all()
    print(f"hand-over at {times[is_balancing][:1]} s; balanced: {is_balanced}")
    figure = plots.plot_trajectories({"": Trajectory(times, states, torques)}, events)
    plots.save(figure, "pendubot_minimal.png")
    return controller


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))

"""DQN on three Gymnasium environments, as they come. It needs `gymnasium`.

`python examples/dqn_gymnasium.py [--double] [--seeds N...]`
"""

import argparse

import gymnasium
import numpy as np

import dqn
import plots

COMMON = dict(buffer=400_000, final_rate=0)
SETTINGS = {  # name: (number of parallel environments, hyperparameters)
    "CartPole-v1": (32, dict(COMMON, epochs=10, target_every=15, learning_rate=0.003, depth=3)),
    "Acrobot-v1": (4, dict(COMMON, epochs=8, target_every=50, learning_rate=0.002)),
    "FrozenLake-v1": (8, dict(COMMON, epochs=5, target_every=30, epsilon_end=0.2)),
}


def compute_double_target(Q, Q_target, batch, gamma):
    """Double DQN: Q selects the next action, and Q_target evaluates it."""
    a_next = Q(batch.s_next).argmax(axis=1)
    v_next = Q_target(batch.s_next)[np.arange(len(a_next)), a_next]
    return batch.r + gamma * batch.discount * v_next


def train(name, seed, target):
    """Return the last network, and the loss and mean Q at every 100th step."""
    env_count, options = SETTINGS[name]
    hp = dqn.Hyperparameters(seed, **options)
    history = {"step": [], "loss": [], "mean_q": []}

    def record_metrics(state):
        if state.step % 100 == 0:
            for key, column in history.items():
                column.append(getattr(state, key))

    Q = dqn.learn(gymnasium.make_vec(name, env_count), hp, target, after_step=record_metrics)
    return Q, history


def compute_mean_return(name, Q):
    """Return the greedy policy's mean return in new episodes."""
    episode_count = 1000 if name == "FrozenLake-v1" else 100  # Its returns are 0 or 1.
    env = gymnasium.make_vec(name, episode_count)
    observations, _ = env.reset(seed=10**6)
    returns = np.zeros(episode_count)
    is_running = np.ones(episode_count, dtype=bool)
    while is_running.any():
        inputs = [gymnasium.spaces.flatten(env.single_observation_space, s) for s in observations]
        observations, rewards, terminated, truncated, _ = env.step(Q(inputs).argmax(axis=1))
        returns += is_running * rewards
        is_running &= ~(terminated | truncated)
    return returns.mean()


def main(seeds, double=False):
    figure = plots.create_figure(12, 6)
    medians = {}
    for name, column in zip(SETTINGS, figure.subplots(2, 3).T, strict=True):
        returns = []
        for seed in seeds:
            Q, history = train(name, seed, compute_double_target if double else dqn.td_target)
            returns.append(compute_mean_return(name, Q))
            for axes, key in zip(column, ("mean_q", "loss"), strict=True):
                axes.plot(history["step"], history[key], lw=1, label=f"seed {seed}")
                axes.set(title=name, xlabel="step", ylabel=key)
        column[1].set_yscale("log")
        medians[name] = np.median(returns)
        print(f"{name}: median return {medians[name]:.3g}, by seed {np.round(returns, 2)}")
    figure.axes[0].legend()
    plots.save(figure, "dqn_gymnasium.png")
    return medians


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--double", action="store_true", help="Use Double DQN.")
    parser.add_argument("--seeds", type=int, nargs="+", default=range(511, 516), metavar="N")
    main(**vars(parser.parse_args()))

"""The paper's Figure 3: does a higher discount factor make the Pendubot spin?

The task is the paper's. The training is shortened from 5 million steps of one robot to 12,000 steps
of 128, with a smaller network and a higher learning rate. The policies run without the LQR.
"""

import numpy as np

import dqn
import plots
import swingup

GAMMAS = (0.85, 0.95, 0.99)
SHORT_TRAINING = dict(envs=128, batch=256, width=64, depth=3, learning_rate=0.003, final_rate=0)
SHORT_TRAINING |= dict(epochs=1, epsilon_steps=3000, epsilon_end=0.1, target_every=25)


def run_greedy_episodes(task, Q):
    """Return the (HORIZON - 1, n, 4) states of n episodes from the task's initial states."""
    env = swingup.SwingUpVectorEnv(task, np.random.default_rng(10**6))
    env.episode_step[:] = 0
    states = []
    for _ in range(task.HORIZON - 1):  # The last step would reset the state.
        env.step(Q(env.observation).argmax(axis=1))
        states.append(env.state.copy())
    return np.array(states)


def main(seeds=range(501, 506), steps=12_000):
    figure = plots.create_figure(13, 6)
    median_turns = {}
    for gamma, column in zip(GAMMAS, figure.subplots(2, 3, sharey="row").T, strict=True):
        turns, upright_fractions = [], []
        for seed in seeds:
            options = dict(gamma=gamma, seed=seed, epoch_steps=steps, **SHORT_TRAINING)
            task = swingup.make_task(dqn.Config(preset="paper", **options))
            env = swingup.SwingUpVectorEnv(task, np.random.default_rng([seed, 1]))
            states = run_greedy_episodes(task, dqn.learn(env, task.config))

            turns.append(np.ptp(states[:, :, :2], axis=0).mean(axis=0) / (2 * np.pi))
            upright_fractions.append(task.model.is_upright(states).mean())
            times = np.arange(len(states)) * task.config.dt
            for joint, axes in enumerate(column):
                axes.plot(times, states[:, 0, joint] / (2 * np.pi), label=f"seed {seed}")
                axes.set(title=f"gamma {gamma}", xlabel="time (s)", ylabel=f"q{joint + 1} (turns)")

        median_turns[gamma] = np.median(turns, axis=0)
        print(f"gamma {gamma}, by seed")
        for joint, values in enumerate(np.transpose(turns), 1):
            print(f"  turns of joint {joint}: {values.round(1)}, median {np.median(values):.1f}")
        print(f"  fraction of the time upright: {np.round(upright_fractions, 2)}")
    figure.axes[0].legend()
    plots.save(figure, "paper_discount_factor.png")
    return median_turns


if __name__ == "__main__":
    main()

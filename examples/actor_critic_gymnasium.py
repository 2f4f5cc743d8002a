"""The blog's actor-critic on Gymnasium's own Pendulum-v1. It needs `gymnasium`."""

import gymnasium
import numpy as np

import actor_critic
import plots


def main(seed=0, episodes=2000):
    env = gymnasium.wrappers.RecordEpisodeStatistics(gymnasium.make("Pendulum-v1"), episodes)
    policy = actor_critic.learn(env, actor_critic.Hyperparameters(seed=seed, episodes=episodes))
    history = {"episode": np.arange(1, episodes + 1), "return": np.array(env.return_queue)}
    plots.save(plots.learning_curves({"": [history]}), "actor_critic_gymnasium.png")

    # The result of `actor_critic.load(run_directory)` runs in the same way.
    envs = gymnasium.make_vec("Pendulum-v1", 100)
    observations, _ = envs.reset(seed=10**6)
    mean_return = 0.0
    for _ in range(200):
        actions = policy(observations)[:, None]  # Each environment takes an action of shape (1,).
        observations, rewards, *_ = envs.step(actions)
        mean_return += rewards.mean()
    print(f"mean return of 100 new episodes: {mean_return:.1f}")
    return mean_return


if __name__ == "__main__":
    main()

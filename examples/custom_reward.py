"""A reward of your own: this task also penalises a bent elbow.

As a flag, from this directory, it is `python ../dqn.py --task custom_reward:Straight`.
"""

import numpy as np

import dqn
import plots
import realai
import swingup
from realaigym.simulation import collect_trajectories, simulate


class Straight(swingup.Smooth):
    def outcome(self, step):
        reward, discount = super().outcome(step)
        bend = 1 - np.cos(step.next_state[:, 1])
        # The only reward is on arrival, so a cost at any earlier step must reduce the discount.
        factor = np.exp(-0.1 * bend)
        return factor * reward, factor * discount


def main(**options):
    trajectories, max_bends = {}, {}
    for task in swingup.Smooth, Straight:
        name = task.__name__
        controller = dqn.train(dqn.Config(task=task, **options))
        steps = simulate(controller, controller.config.model, np.zeros((1, 4)), duration=3)
        (trajectories[name],) = collect_trajectories(steps)
        max_bends[name] = abs(trajectories[name].state[:, 1]).max()
        score = realai.performance(controller)["score"]
        print(f"{name}: score {score:.3f}, largest bend {max_bends[name]:.2f} rad")
    plots.save(plots.plot_trajectories(trajectories), "custom_reward.png")
    return max_bends


if __name__ == "__main__":  # `dqn.load` and a sweep's workers import this file.
    main()

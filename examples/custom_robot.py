"""Train for your own robot, by naming the parameters that differ from the leaderboard's."""

import numpy as np

import dqn
import plots
import realai
from realaigym.simulation import collect_trajectories, simulate

DESKTOP_PENDUBOT = dict(l1=0.1, l2=0.1, r1=0.1, r2=0.1, m1=0.1, m2=0.1, I1=0.001, I2=0.001, tl1=0.4)


def main(**options):
    controller = dqn.train(dqn.Config(model=DESKTOP_PENDUBOT, **options))
    result = realai.performance(controller)  # A trained controller has its robot and leaderboard.
    print(f"balanced: {result['balanced']}, after {result['swingup_time']:.2f} s")
    print(f"largest torque: {result['max_torque']:.2f} Nm")

    steps = simulate(controller, controller.config.model, np.zeros((1, 4)), duration=3)
    (trajectory,) = collect_trajectories(steps)
    plots.save(plots.plot_trajectories({"": trajectory}), "custom_robot.png")
    return result


if __name__ == "__main__":
    main()

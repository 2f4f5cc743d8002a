"""The paper's Table 2 and Figures 1 and 2, from the network that its authors published.

Download data/policies/design_A.0/model_2.0/pendubot/DQN/Q_1_185_best_online_params from
https://github.com/dfki-ric-underactuated-lab/double_pendulum, and run
`python examples/paper_table.py Q_1_185_best_online_params`.
"""

import argparse
import pickle

import dqn
import plots
import realai
from experiment.reports import format_report
from realaigym.simulation import collect_trajectories, simulate_scored_episodes
from swingup import Paper
from swingup.controller import DQNController

FIGURE_2 = dict(model=17.6, velocity_noise=4.8, torque_noise=9.5, response=52.4, delay=28.6)  # %


class ArrayUnpickler(pickle.Unpickler):
    """Reads Flax's parameters without Flax. It allows only arrays, so a file cannot run code."""

    def find_class(self, module, name):
        if (module, name) == ("flax.core.frozen_dict", "FrozenDict"):
            return dict
        if module.partition(".")[0] == "numpy" and name in ("_reconstruct", "ndarray", "dtype"):
            return super().find_class(module.replace("numpy.core", "numpy._core"), name)
        raise pickle.UnpicklingError(f"{module}.{name} is not part of a network")


def load_controller(path, take_over):
    """Return the network at `path`, with the paper's LQR below the cost-to-go `take_over`."""
    with open(path, "rb") as file:
        layers = ArrayUnpickler(file).load()["params"]
    arrays = {}
    for index in range(3):
        arrays[f"w{index + 1}"] = layers[f"Dense_{index}"]["kernel"]
        arrays[f"b{index + 1}"] = layers[f"Dense_{index}"]["bias"]
    controller = DQNController.from_arrays(dqn.Config(preset="paper", take_over=take_over), arrays)
    controller.task.regulator.hand_back = 1.1 * take_over  # the authors' value
    return controller


def main(path):
    with_lqr, without_lqr = load_controller(path, Paper.RHO), load_controller(path, 1e-12)
    results = realai.performance(with_lqr) | realai.robustness(with_lqr)
    print(format_report(results, with_lqr.config))

    figure = plots.create_figure(13, 7)
    panels = figure.subplot_mosaic("AD;BD;CD", width_ratios=(2, 1))
    for label, controller, alpha in ("", with_lqr, 1), (" without the LQR", without_lqr, 0.3):
        ((t, x, u),) = collect_trajectories(simulate_scored_episodes(controller, controller.board))
        t, x, u = t[t < 5], x[t < 5], u[t < 5]
        for joint in 0, 1:
            style = dict(color=f"C{joint}", alpha=alpha, lw=1, label=f"joint {joint + 1}{label}")
            for key, values in zip("ABC", (x[:, :2], x[:, 2:], u), strict=True):
                panels[key].plot(t, values[:, joint], **style)
    panels["A"].set(title="Figure 1", ylabel="angle (rad)")
    panels["B"].set(ylabel="speed (rad/s)")
    panels["C"].set(ylabel="torque (Nm)", xlabel="time (s)")
    panels["A"].legend()

    percentages = [100 * results["categories"][name] for name in FIGURE_2]
    for name, percentage in zip(FIGURE_2, percentages, strict=True):
        print(f"{name}: {percentage:.1f}% pass, and {FIGURE_2[name]}% in the paper")
    bars = panels["D"].barh(list(FIGURE_2), percentages, label="this run")
    panels["D"].plot(FIGURE_2.values(), range(len(bars)), "kd", label="paper")
    panels["D"].set(title="Figure 2", xlabel="passed (%)")
    panels["D"].legend()
    plots.save(figure, "paper_table.png")
    return results


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("path", help="The authors' file.")
    main(parser.parse_args().path)

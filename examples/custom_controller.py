"""Benchmark a controller of your own. This one pumps energy until the LQR can take over."""

import numpy as np

import lqr
import plots
import realai
from pendulum_rl import MODELS

MODEL = MODELS["pendubot", "v1"]


class EnergyPump:
    """A `pendulum_rl.Controller`. All 672 robustness episodes arrive as one batch of states."""

    def reset(self, n):
        pass

    def __call__(self, states, t):
        energy_deficit = MODEL.top_energy - MODEL.energy(states)
        return np.clip(energy_deficit * (states[:, 2] + 0.1), -3, 3)


def main():
    regulator = lqr.Regulator(MODEL, **lqr.DEFAULTS["pendubot", "v1"], take_over=4)
    controller = lqr.HandOver(EnergyPump(), regulator)
    result = realai.performance(controller, robot="pendubot", benchmark="v1")
    result |= realai.robustness(controller, robot="pendubot", benchmark="v1")
    print(f"score {result['score']:.3f}, robustness {result['robustness']:.3f}")
    plots.save(plots.robustness(result), "custom_controller.png")
    return result


if __name__ == "__main__":
    main()

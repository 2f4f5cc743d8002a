"""A user's task as the documentation of version 0.2 describes it, with state that changes."""

from collections import deque

import numpy as np

import swingup


class Curriculum(swingup.Frugal):
    TORQUE_COST = 0.05
    STATE = ("penalty", "recent_discounts", "rng")

    def __init__(self, config):
        super().__init__(config)
        self.penalty = 0.0
        self.recent_discounts = deque(maxlen=3)
        self.rng = np.random.default_rng(5)

    def outcome(self, step):
        reward, discount = super().outcome(step)
        self.recent_discounts.append(discount)
        self.penalty += 0.002 * self.rng.random() * self.recent_discounts[0].mean()
        return np.exp(-self.penalty) * reward, np.exp(-self.penalty) * discount

"""An agent of your own. Grade it with: python evaluate.py examples/my_agent.py:Collector tips"""

import numpy as np


class Collector:
    """Keeps its most frequent face until the last roll, then takes the box that pays most."""

    def act(self, state):
        alike = (state.dice[:, :, None] == state.dice[:, None, :]).sum(axis=2)
        face = state.dice[np.arange(len(state)), (alike + state.dice / 10).argmax(axis=1)]
        keep = (state.dice == face[:, None]) @ [1, 2, 4, 8, 16]  # bit i keeps die i
        score = 31 + state.points.argmax(axis=1)  # an illegal box has -1 points
        return np.where((state.rolls_left > 0) & (keep < 31), keep, score)

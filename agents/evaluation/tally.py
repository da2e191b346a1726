"""The sums that are kept of an agent's games, and the figures that they give."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np

from yahtzee_env import Rules

from .mistakes import Mistakes
from .statistics import median
from .table import Seat, Table


@dataclass
class Tally:
    """One agent's games, summed."""

    histogram: Counter[int]
    lines: np.ndarray  # [scorecard lines] summed over games and cards
    nonzero: np.ndarray  # [scorecard lines] the cards on which each is above zero
    by_turn: np.ndarray  # [turns, 2] losses by keeps and by scoring moves
    by_box: np.ndarray  # losses in the turns that ended in each box
    counts: Counter[str]
    mistakes: Mistakes | None

    @staticmethod
    def of(seats: list[Seat], rules: Rules) -> "Tally":
        lines = np.concatenate([seat.lines for seat in seats], axis=2)
        losses = np.concatenate([seat.losses for seat in seats])
        box_of = np.arange(-rules.keep_actions(), rules.turns) % len(rules.boxes)  # by action
        boxes = box_of[np.concatenate([seat.endings.T for seat in seats])]
        mistakes = [part for seat in seats for part in seat.mistakes]
        return Tally(
            Counter(lines[:, -1].sum(axis=0).tolist()),
            lines.sum(axis=(0, 2), dtype=np.int64),
            np.count_nonzero(lines, axis=(0, 2)),
            losses.sum(axis=0),
            np.bincount(boxes.ravel(), (losses[..., 0] + losses[..., 1]).ravel(), len(rules.boxes)),
            sum((seat.counts for seat in seats), Counter()),
            Mistakes.merged(mistakes) if mistakes else None,
        )

    def __add__(self, other: "Tally") -> "Tally":
        pairs = zip(vars(self).values(), vars(other).values(), strict=True)
        sums: list[Any] = [None if ours is None else ours + theirs for ours, theirs in pairs]
        return Tally(*sums)

    def describe(self, table: Table) -> dict[str, Any]:
        rules, games, counts = table.rules, self.histogram.total(), self.counts
        cards = games * len(rules.multipliers)
        rates = dict(zip(rules.scorecard_lines, (self.nonzero / cards).tolist(), strict=True))
        scores, times = np.array(sorted(self.histogram.items())).T
        row = {
            "sd": float(np.sqrt(np.cov(scores, fweights=times))) if len(scores) > 1 else 0.0,
            "median": median(self.histogram),
            "upper_bonus_rate": rates[f"{rules.bonuses[0].name}_bonus"] if rules.bonuses else None,
            "yahtzee_rate": rates.get(_yahtzee_box(rules)),
            "scorecard": dict(
                zip(rules.scorecard_lines[:-1], (self.lines[:-1] / cards).tolist(), strict=True)
            ),
            "histogram": {str(score): self.histogram[score] for score in scores.tolist()},
        }
        if table.replace_illegal or counts["asked"]:
            row["illegal_share"] = counts["replaced"] / counts["moves"]
        if counts["asked"]:
            row["retries"] = counts["retries"]
        if table.judges:
            keep, score = (self.by_turn.sum(axis=0) / games).tolist()
            row["optimal_share"] = 1 - counts["disputed"] / max(1, counts["unforced"])
            row["regret" if table.judges[-1].exact else "disagreement"] = {
                "keep": keep,
                "score": score,
                "by_turn": (self.by_turn.sum(axis=1) / games).tolist(),
                "by_box": dict(zip(rules.box_names, (self.by_box / games).tolist(), strict=True)),
            }
        return row | ({"mistakes": self.mistakes.describe(rules, games)} if self.mistakes else {})


def _yahtzee_box(rules: Rules) -> str:
    """The box that pays for all dice alike and nothing else, or ""."""
    alike = [roll.all_alike for roll in rules.all_rolls]
    boxes = zip(rules.box_names, rules.points, strict=True)
    return next((name for name, points in boxes if list(map(bool, points)) == alike), "")

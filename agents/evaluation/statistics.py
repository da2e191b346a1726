"""Means and intervals from running sums."""

import math
from collections import Counter
from dataclasses import dataclass

import numpy as np

from yahtzee_env.engine.records import Array

_Z = 1.959964
_T_BY_DEGREES = {1: 12.706, 2: 4.303, 3: 3.182, 4: 2.776}


def t95(degrees: int) -> float:
    """Student's two-sided 95% quantile; past the table, its Cornish-Fisher expansion."""
    terms = (_Z, 2.372271, 2.822499, 2.555850, 1.589534)
    return _T_BY_DEGREES.get(degrees) or sum(t / degrees**power for power, t in enumerate(terms))


def interval(mean: float, sd: float, count: int) -> list[float]:
    half = t95(count - 1) * sd / math.sqrt(count)
    return [mean - half, mean + half]


@dataclass
class Moments:
    """Enough about some columns to give the mean and spread of any weighted sum of them."""

    count: int
    sums: Array
    products: Array

    @staticmethod
    def of(columns: Array) -> "Moments":
        """From `columns` [columns, samples]. No BLAS: its rounding varies with its threads."""
        columns = columns.astype(float)
        products = np.stack([(columns * column).sum(axis=1) for column in columns])
        return Moments(columns.shape[1], columns.sum(axis=1), products)

    def __add__(self, other: "Moments") -> "Moments":
        return Moments(
            self.count + other.count, self.sums + other.sums, self.products + other.products
        )

    def mean_and_sd(self, weights: dict[int, float]) -> tuple[float, float]:
        """Of the sum of the columns in `weights`, each times its weight."""
        total = sum(weight * self.sums[column] for column, weight in weights.items())
        square = sum(
            a * b * self.products[i, j] for i, a in weights.items() for j, b in weights.items()
        )
        variance = (square - total**2 / self.count) / max(1, self.count - 1)
        return float(total / self.count), math.sqrt(max(0, variance))

    def estimate(self, weights: dict[int, float], offset: float = 0) -> tuple[float, list[float]]:
        """That mean plus `offset`, and its 95% interval."""
        mean, sd = self.mean_and_sd(weights)
        return mean + offset, interval(mean + offset, sd, self.count)


def median(histogram: Counter[int]) -> float:
    values = sorted(histogram)
    seen = np.cumsum([histogram[value] for value in values])
    middle = np.searchsorted(seen, [(seen[-1] + 1) // 2, seen[-1] // 2 + 1])
    return (values[middle[0]] + values[middle[1]]) / 2

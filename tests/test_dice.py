"""Dice are uniform and independent. Painted dice are never sorted, so they show each draw."""

import gymnasium as gym
import numpy as np
import pytest

import yahtzee_env  # noqa: F401

GAMES = 60_000


def assert_uniform(*dice):
    """A chi-squared test, at five standard deviations, that the columns are jointly uniform."""
    cells = 6 ** len(dice)
    counts = np.bincount(np.ravel_multi_index([d - 1 for d in dice], [6] * len(dice)), None, cells)
    chi_squared = ((counts - counts.mean()) ** 2 / counts.mean()).sum()
    assert abs(chi_squared - (cells - 1)) < 5 * np.sqrt(2 * (cells - 1))


@pytest.fixture(scope="module")
def rolls():
    """A turn's three rolls, the next turn's first, and the next game's. Game i has seed i."""
    envs = gym.make_vec("PaintedYahtzee-v0", GAMES, observation="raw")
    envs.reset(seed=0)
    seen = [envs.state.dice]
    for action in (0, 0, 31):
        envs.step(np.full(GAMES, action))
        seen.append(envs.state.dice)
    envs.reset()
    return [*seen, envs.state.dice]


def test_the_five_dice_of_a_roll(rolls):
    for roll in rolls:
        assert_uniform(*roll.T)


@pytest.mark.parametrize("die", range(5))
def test_across_rolls_turns_and_games(rolls, die):
    assert_uniform(*(roll[:, die] for roll in rolls))


def test_across_neighboring_seeds(rolls):
    assert_uniform(*rolls[0][:-1, :2].T, *rolls[0][1:, :2].T)
    assert_uniform(*rolls[4][:-1, :2].T, *rolls[0][1:, :2].T)


def test_sorted_dice_have_multinomial_odds():
    envs = gym.make_vec("Yahtzee-v0", GAMES, observation="raw")
    envs.reset(seed=1, options={"dice": [6, 6, 6, 1, 2]})
    envs.step(np.full(GAMES, 0b11100))
    sixes = np.bincount((envs.state.dice == 6).sum(axis=1)) / GAMES
    assert sixes == pytest.approx([0, 0, 0, 25 / 36, 10 / 36, 1 / 36], abs=0.008)

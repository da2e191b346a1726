"""Stepping environments. Moves are recorded first, so that choosing them is not timed."""

import gymnasium as gym
import numpy as np
from timing import Work

import yahtzee_env  # noqa: F401


def _choose(random: np.random.Generator, info: dict, shape: tuple[int, ...]) -> np.ndarray:
    if "action_mask" not in info:
        return random.integers(2, size=shape)  # CartPole
    return (info["action_mask"] * (1 + random.random(info["action_mask"].shape))).argmax(axis=-1)


def single(name: str, steps: int = 50_000, **options: object) -> Work:
    """Random legal moves through `gym.make`, with a reset after each game."""
    env, random, actions = gym.make(name, **options), np.random.default_rng(0), []
    _, info = env.reset(seed=0)
    for _ in range(steps):
        actions.append(int(_choose(random, info, ())))
        _, _, terminated, truncated, info = env.step(actions[-1])
        if terminated or truncated:
            _, info = env.reset()

    def work() -> float:
        env.reset(seed=0)
        for action in actions:
            _, _, terminated, truncated, _ = env.step(action)
            if terminated or truncated:
                env.reset()
        return steps

    return work


def vector(name: str, count: int, steps: int = 1000, **options: object) -> Work:
    """The same through `gym.make_vec`, with its own resets. The one seeded reset is timed too."""
    envs = gym.make_vec(name, count, vectorization_mode="vector_entry_point", **options)
    random, actions = np.random.default_rng(0), []
    _, info = envs.reset(seed=0)
    for _ in range(steps):
        actions.append(_choose(random, info, (count,)))
        info = envs.step(actions[-1])[-1]

    def work() -> float:
        envs.reset(seed=0)
        for action in actions:
            envs.step(action)
        return steps * count

    return work

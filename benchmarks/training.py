"""Training: beside the first release, beside another run, and beside a library's own loop."""

import json
import os
import subprocess
import sys
import tempfile
import time
from functools import partial
from operator import truediv
from pathlib import Path
from statistics import median

from timing import Work, header, python, release_environment, row

from yahtzee_agents import PPOConfig, evaluate, train

YAHTZEE = ["-m", "yahtzee_agents"]
TRAIN = [*YAHTZEE, "train", "--rules", "hasbro"]


def _as_a_user(env: dict[str, str]) -> dict[str, str]:
    """run.py holds its own process to one thread."""
    return {name: value for name, value in env.items() if name != "OMP_NUM_THREADS"}


def graded_games(agent: str, games: int) -> Work:
    return lambda: evaluate([agent], "hasbro", games, threads=1)["games"]


def in_library() -> tuple[Work, Work]:
    """Both get the same network, optimizer, keep encoding, rollout and batch, on one thread."""
    import gymnasium as gym
    from sb3_contrib import MaskablePPO
    from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
    from stable_baselines3.common.vec_env import DummyVecEnv

    from yahtzee_agents import Network, Soap

    plain = {"growth_steps": 0, "card_width": 0}  # the library has one batch size and one critic
    config = PPOConfig(
        rules="hasbro", steps=65_536, device="cpu", threads=1, curve_games=0, **plain
    )

    class Trunk(BaseFeaturesExtractor):
        def __init__(self, space: gym.Space) -> None:
            super().__init__(space, config.width)
            self.trunk = Network(space.shape[0], 1, config.width, config.depth).trunk

        def forward(self, observations):
            return self.trunk(observations)

    theirs = MaskablePPO(
        "MlpPolicy",
        DummyVecEnv([partial(gym.make, "Yahtzee-v0", rules="hasbro", keeps="faces")] * config.envs),
        n_steps=config.rollout_steps,
        batch_size=config.batch_size,
        n_epochs=config.epochs,
        policy_kwargs={"features_extractor_class": Trunk, "net_arch": [], "optimizer_class": Soap},
        device="cpu",
    )

    def ours() -> float:
        with tempfile.TemporaryDirectory() as folder:
            return _progress(train(config, folder))["steps"]

    return ours, lambda: theirs.learn(16_384, reset_num_timesteps=False) and 16_384


def _progress(folder: str | Path) -> dict:
    return json.loads(Path(folder, "run.json").read_text())["progress"]


def _two_at_once(command: list[str], env: dict[str, str]) -> float:
    """Their steps a second together, or for an evaluation its games a second of wall time."""
    with tempfile.TemporaryDirectory() as one, tempfile.TemporaryDirectory() as other:
        outs = [["--out", folder] * ("train" in command) for folder in (one, other)]
        quiet = {"env": env, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        started = time.perf_counter()
        both = [subprocess.Popen([sys.executable, *command, *out], **quiet) for out in outs]
        assert not any(process.wait() for process in both)
        if "train" not in command:
            return 2 * int(command[command.index("--games") + 1]) / (time.perf_counter() - started)
        return sum(done["steps"] / done["seconds"] for done in map(_progress, (one, other)))


def _both_ways(command: list[str], env: dict[str, str], rounds: int) -> list[float]:
    """The median rate of two at once, with the default threads and with one each."""
    ways = [command, [*command, "--threads", "1"]]
    taken = [[_two_at_once(way, env) for way in ways] for _ in range(rounds)]
    return [median(rates) for rates in zip(*taken, strict=True)]


def under_load(rounds: int = 3) -> None:
    header("Two at once, a second", "Default", "`--threads 1`", "Ratio", "The first release's")
    short = [*TRAIN, "--minutes", "0.1", "--curve-games", "0"]
    commands = {
        f"`{algo}` steps": [*short, "--algo", algo]
        for algo in ("ppo", "planner", "sb3-ppo", "sb3-dqn")
    }
    commands["Graded games of `ppo`"] = [*YAHTZEE, "evaluate", "ppo", "--games", "20480"]
    users, released = _as_a_user(dict(os.environ)), _as_a_user(release_environment())
    for label, command in commands.items():
        default, single = _both_ways(command, users, rounds)
        before = truediv(*_both_ways(command, released, rounds)) if label == "`ppo` steps" else ""
        row(label, default, single, default / single, before)


def against_release(seeds: int = 3) -> None:
    header("`python train.py --rules hasbro`", "Seed", "Steps", "Expected, 10,000 games")
    users, released = _as_a_user(dict(os.environ)), _as_a_user(release_environment())
    versions = {"Two minutes": ("2", users), "The first release, four minutes": ("4", released)}
    for seed in range(seeds):
        for label, (minutes, env) in versions.items():
            with tempfile.TemporaryDirectory() as folder:
                python(*TRAIN, "--minutes", minutes, "--seed", str(seed), "--out", folder, env=env)
                (graded,) = evaluate([folder], "hasbro")["agents"]
                half = graded["expected"] - graded["expected_ci95"][0]
                steps = float(_progress(folder)["steps"])
                row(label, seed, steps, f"{graded['expected']:.2f} ± {half:.2f}")

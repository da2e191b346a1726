"""Timing pieces of work against one another."""

import statistics
import subprocess
import sys
import time
from collections.abc import Callable

Work = Callable[[], float]  # does some work and returns how many units that was


def rates(
    *works: Work, rounds: int = 5, clock: Callable[[], float] = time.process_time
) -> list[float]:
    """Each work's median units a second. They take turns, after a round that warms them up."""
    samples: list[list[float]] = [[] for _ in works]
    for _ in range(rounds + 1):
        for work, measured in zip(works, samples, strict=True):
            started = clock()
            units = work()
            measured.append(units / (clock() - started))
    return [statistics.median(measured[1:]) for measured in samples]


def python(*arguments: str, env: dict[str, str] | None = None) -> str:
    command = [sys.executable, *arguments]
    return subprocess.run(command, env=env, check=True, capture_output=True, text=True).stdout


def header(*titles: str) -> None:
    print()
    row(*titles)
    row(*["---"] * len(titles))


def row(*cells: object) -> None:
    shown = [
        f"{cell:,.{0 if cell >= 100 else 2}f}" if isinstance(cell, float) else cell
        for cell in cells
    ]
    print("| " + " | ".join(map(str, shown)) + " |", flush=True)

"""Players for `yahtzee_env`, and how they are trained and graded.

The names in `__all__` are the public surface. Each is imported on first use, so that a baseline
or `yahtzee --help` does not wait for torch.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .evaluation.callback import ExpectedScoreCallback
    from .evaluation.matches import match
    from .evaluation.results import load_results
    from .evaluation.solitaire import evaluate
    from .experiments.training import resume, train
    from .learners.config import PlannerConfig, PPOConfig, SB3A2CConfig, SB3DQNConfig, SB3PPOConfig
    from .learners.vec_env import YahtzeeVecEnv
    from .loading import load_agent

__all__ = [
    "ExpectedScoreCallback",
    "PPOConfig",
    "PlannerConfig",
    "SB3A2CConfig",
    "SB3DQNConfig",
    "SB3PPOConfig",
    "YahtzeeVecEnv",
    "evaluate",
    "load_agent",
    "load_results",
    "match",
    "resume",
    "train",
]

_LAZY = {
    ".evaluation.callback": "ExpectedScoreCallback",
    ".evaluation.matches": "match",
    ".evaluation.results": "load_results",
    ".evaluation.solitaire": "evaluate",
    ".experiments.training": "resume train",
    ".learners.config": "PlannerConfig PPOConfig SB3A2CConfig SB3DQNConfig SB3PPOConfig",
    ".learners.vec_env": "YahtzeeVecEnv",
    ".loading": "load_agent",
}


def __getattr__(name: str) -> Any:
    homes = [module for module, names in _LAZY.items() if name in names.split()]
    if not homes:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(homes[0], __name__), name)


def __dir__() -> list[str]:
    return __all__

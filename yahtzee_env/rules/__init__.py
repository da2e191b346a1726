"""The rules of a game as frozen data, and the presets."""

from .model import Bonus, Box, Face, Joker, Roll, Rules
from .presets import PRESETS, get_rules

__all__ = ["PRESETS", "Bonus", "Box", "Face", "Joker", "Roll", "Rules", "get_rules"]

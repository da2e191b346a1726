"""The rules that depend on the card. The engine and the solver both call these, and only these."""

from typing import Any

from .jit import inline
from .records import PROGRESS_BITS, Array, Record


@inline
def placement(spec: Record, roll: Record, card: Record) -> tuple[int, int]:
    """The boxes that may take this roll, and 1 if they pay it as a joker, else 0."""
    open_boxes = spec.all_boxes & ~card.filled
    if not (roll.all_alike and card.filled & spec.yahtzee_box):
        return open_boxes, 0
    if not (card.armed or spec.joker_after_zero):
        return open_boxes, 0
    if open_boxes & roll.own_box:
        return (roll.own_box if spec.joker_forced else open_boxes), 0
    open_lower = open_boxes & ~spec.upper_boxes
    return (open_lower if spec.joker_forced and open_lower else open_boxes), 1


@inline
def subtotal(progress: int, bonus: int) -> int:
    return (progress >> (PROGRESS_BITS * bonus)) & ((1 << PROGRESS_BITS) - 1)


def subtotals(cards: Array, bonus: int) -> Array:
    """`subtotal` of many cards, for Python callers."""
    compiled: Any = subtotal
    return compiled.py_func(cards["progress"], bonus)


@inline
def advance(spec: Record, progress: int, box: int, points: int) -> tuple[int, int]:
    """The progress toward the bonuses once `box` holds `points`, and the bonus points earned."""
    earned = 0
    for bonus in range(spec.bonuses):
        if (spec.bonus_boxes[bonus] >> box) & 1:
            missing = spec.bonus_threshold[bonus] - subtotal(progress, bonus)
            progress += min(points, missing) << (PROGRESS_BITS * bonus)
            earned += spec.bonus_points[bonus] * ((missing > 0) & (points >= missing))
    return progress, earned


@inline
def arms(spec: Record, box: int, points: int) -> int:
    """1 if these points in this box make later Yahtzees earn the bonus."""
    return (spec.yahtzee_box >> box) & (points > 0)


@inline
def extra_yahtzees(roll: Record, card: Record) -> int:
    """1 if scoring this roll anywhere on the card earns the bonus for an extra Yahtzee."""
    return roll.all_alike & card.armed


@inline
def gain(spec: Record, index: int, points: int, earned: int, extras: int) -> int:
    """What a box's points and its bonuses add to the grand total, on card number `index`."""
    return (points + earned + extras * spec.extra_points) * spec.multiplier[index]


@inline
def write(spec: Record, card: Record, index: int, box: int, points: int, extras: int) -> int:
    """Fill a box of the player's card number `index`; return what that adds to the grand total."""
    card.progress, earned = advance(spec, card.progress, box, points)
    card.filled |= 1 << box
    card.armed |= arms(spec, box, points)
    card.extras += extras
    added = gain(spec, index, points, earned, extras)
    card.total += added
    return added

"""The turn planner: given what each way of ending a turn is worth, it solves the turn exactly.

An *outcome* is a box with a class of rolls that any card scores alike in that box. Callers value
the outcomes; the planner works back through the rerolls, for several games at once, one a lane.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from ..engine.compiled import CompiledRules
from ..engine.jit import inline, kernel
from ..engine.lanes import GAME_LANES, larger, load, store
from ..engine.records import CARD, Array, Tables
from ..engine.scoring import extra_yahtzees, placement, write
from ..engine.state import State


class Outcomes(NamedTuple):
    of_roll: Array  # [rolls, boxes] the outcome of scoring a roll in a box
    example: Array  # [outcomes] one roll of the class
    box: Array  # [outcomes], ascending
    first: Array  # [boxes + 1] where each box's outcomes start
    parents: Array  # the lattice's


class Afterstates(NamedTuple):
    """Where one turn can lead, for each game of a batch."""

    gains: Array  # [games, cards, outcomes] points added; -1 where the outcome is illegal
    leads_to: Array  # [games, cards, outcomes] a row of `cards`
    cards: Array  # [afterstates, cards] CARD: the distinct results, totals apart
    game: Array  # [afterstates]


class _Workspace(NamedTuple):
    best: Array  # [outcomes, lanes] each outcome on the card where it is worth most
    nodes: Array  # [lattice nodes, lanes]
    boxes: Array  # the boxes that are open in some lane


@inline
def _score_now(
    tables: Tables, outcomes: Outcomes, values: Array, start: int, work: _Workspace
) -> None:
    """Value each roll by its best box, for the games from `start` on."""
    spec = tables.spec[0]
    best, count = work.best, 0
    lanes = min(GAME_LANES, len(values) - start)
    for lane in range(lanes):
        for outcome in range(len(best)):
            best[outcome, lane] = values[start + lane, 0, outcome]
        for number in range(1, spec.cards):
            for outcome in range(len(best)):
                best[outcome, lane] = max(
                    best[outcome, lane], values[start + lane, number, outcome]
                )
    for box in range(spec.boxes):
        # A box's first outcome is no joker where it has any such, so only a full box lacks it.
        outcome, usable = outcomes.first[box], False
        for lane in range(lanes):
            usable |= best[outcome, lane] > -np.inf
        work.boxes[count] = box
        count += usable or tables.rolls[outcomes.example[outcome]].all_alike != 0
    for roll in range(len(outcomes.of_roll)):
        value = load(best, outcomes.of_roll[roll, work.boxes[0]] * GAME_LANES)
        for column in range(1, count):
            other = outcomes.of_roll[roll, work.boxes[np.uint64(column)]]
            value = larger(value, load(best, other * GAME_LANES))
        store(work.nodes, (spec.first_roll + roll) * GAME_LANES, value)


@inline
def _roll_dice(tables: Tables, nodes: Array) -> None:
    """From the value of each roll to that of each keep, by averaging over one die at a time."""
    spec = tables.spec[0]
    faces = tables.children.shape[1]
    for before in range(spec.first_roll):
        node = np.uint64(spec.first_roll - 1 - before)
        value = load(nodes, tables.children[node, 0] * GAME_LANES)
        for face in range(1, faces):
            value = value + load(nodes, tables.children[node, np.uint64(face)] * GAME_LANES)
        store(nodes, node * GAME_LANES, value * (1 / faces))


@inline
def _choose_keeps(outcomes: Outcomes, nodes: Array) -> None:
    """From the value of each keep to that of each roll, by taking the best of its subsets."""
    for node in range(len(nodes)):
        value = load(nodes, node * GAME_LANES)
        for parent in range(outcomes.parents[node, 0]):
            smaller_set = outcomes.parents[node, np.uint64(parent + 1)]
            value = larger(value, load(nodes, smaller_set * GAME_LANES))
        store(nodes, node * GAME_LANES, value)


@kernel
def _plan(
    tables: Tables,
    outcomes: Outcomes,
    values: Array,
    rolls: Array,
    rolls_left: Array,
    work: _Workspace,
    keeps: Array,
) -> None:
    """Write the value of each game's keep patterns, for as many as `keeps` has columns."""
    for start in range(0, len(values), GAME_LANES):
        lanes = min(GAME_LANES, len(values) - start)
        deepest = 0
        for lane in range(lanes):
            deepest = max(deepest, rolls_left[start + lane])
        if deepest:
            _score_now(tables, outcomes, values, start, work)
        for left in range(1, deepest + 1):
            if left > 1:
                _choose_keeps(outcomes, work.nodes)
            _roll_dice(tables, work.nodes)
            for lane in range(lanes):
                game = np.uint64(start + lane)
                if rolls_left[game] == left:
                    roll = np.uint64(rolls[game])
                    for pattern in range(keeps.shape[1]):
                        keeps[game, pattern] = work.nodes[tables.kept[roll, pattern], lane]


@kernel
def _list_afterstates(tables: Tables, outcomes: Outcomes, cards: Array, out: Afterstates) -> int:
    spec, count = tables.spec[0], 0
    for game in range(len(cards)):
        for number in range(spec.cards):
            card = cards[game, number]
            for box in range(spec.boxes):
                first = count
                for outcome in range(outcomes.first[box], outcomes.first[box + 1]):
                    roll = tables.rolls[outcomes.example[outcome]]
                    boxes, joker = placement(spec, roll, card)
                    gain, row = -1, 0
                    if (boxes >> box) & 1:
                        for other in range(spec.cards):
                            out.cards[count, other] = cards[game, other]
                        after, points = out.cards[count, number], roll.points[joker, box]
                        gain = write(spec, after, number, box, points, extra_yahtzees(roll, card))
                        row = first
                        while (
                            out.cards[row, number].progress != after.progress
                            or out.cards[row, number].armed != after.armed
                        ):
                            row += 1
                        out.game[count] = game
                        count += row == count
                    out.gains[game, number, outcome] = gain
                    out.leads_to[game, number, outcome] = row
    return count


def _list_outcomes(compiled: CompiledRules) -> Outcomes:
    rolls = np.arange(len(compiled.points))
    # What a roll of all alike may do depends on the card, so each is a class of its own.
    special = compiled.all_alike * (compiled.rules.joker is not None) * (rolls + 1)
    of_roll, examples, first = [], [], [0]
    for box in range(compiled.boxes):
        kinds = np.where(special, special + compiled.best_points[box], compiled.points[:, 0, box])
        _, example, classes = np.unique(kinds, return_index=True, return_inverse=True)
        of_roll.append(classes + first[-1])
        examples.append(example)
        first.append(first[-1] + len(example))
    columns = np.stack(of_roll, axis=1), np.concatenate(examples)
    boxes = np.repeat(np.arange(compiled.boxes), np.diff(first))
    narrow = (np.asarray(table, np.uint32) for table in (*columns, boxes, first))
    return Outcomes._make((*narrow, compiled.lattice.parents))


def _aligned_lanes(rows: int) -> Array:
    """[rows, lanes] that starts on a cache line, so that no load straddles two."""
    memory = np.zeros((rows + 1) * GAME_LANES)
    start = -memory.ctypes.data % 64 // memory.itemsize
    return memory[start : start + rows * GAME_LANES].reshape(rows, GAME_LANES)


class TurnPlanner:
    """Plans turns from outcome values [games, cards, outcomes], which are -inf where illegal."""

    def __init__(self, compiled: CompiledRules) -> None:
        self.compiled = compiled
        self.outcomes = _list_outcomes(compiled)

    def afterstates(self, cards: Array) -> Afterstates:
        """Where a turn can lead from each of `cards` [games, cards]."""
        shape = (len(cards), self.compiled.cards, len(self.outcomes.box))
        most = shape[0] * shape[1] * shape[2] + 1
        out = Afterstates(
            np.empty(shape, np.int32),
            np.empty(shape, np.int32),
            np.empty((most, self.compiled.cards), CARD),
            np.empty(most, np.int32),
        )
        count = _list_afterstates(self.compiled.tables, self.outcomes, cards, out)
        return out._replace(cards=out.cards[:count], game=out.game[:count])

    def turn_values(self, values: Array) -> Array:
        """[games] the value of a turn before its first roll: that of keeping nothing."""
        rolls_left = np.full(len(values), self.compiled.rules.rolls)
        return self.keep_values(values, np.zeros_like(rolls_left), rolls_left, patterns=1)[:, 0]

    def keep_values(self, values: Array, rolls: Array, rolls_left: Array, patterns: int) -> Array:
        """[games, patterns] the value of each keep; -inf where no roll is left."""
        compiled = self.compiled
        work = _Workspace(
            _aligned_lanes(len(self.outcomes.box)),
            _aligned_lanes(len(compiled.lattice.nodes)),
            np.zeros(compiled.boxes + 1, np.uint32),
        )
        keeps = np.full((len(values), patterns), -np.inf)
        rolls, rolls_left = rolls.astype(np.int64), rolls_left.astype(np.int64)
        _plan(compiled.tables, self.outcomes, values, rolls, rolls_left, work, keeps)
        return keeps

    def action_values(self, state: State, values: Array) -> Array:
        """[games, actions] in the positions encoding; -inf where masked."""
        keeps = self.keep_values(values, state.roll, state.rolls_left, self.compiled.patterns)
        now = np.take_along_axis(values, self.outcomes.of_roll[state.roll][:, None], axis=2)
        return masked(state, keeps, now.reshape(len(state), state.rules.turns))


def masked(state: State, keeps: Array, boxes: Array) -> Array:
    """Join the values of keeps and boxes, with -inf where the mask has no action."""
    values = np.where(state.mask, np.hstack([keeps, boxes]), -np.inf)
    values[state.done, 0] = 0
    return values


@lru_cache(maxsize=64)
def planner_for(compiled: CompiledRules) -> TurnPlanner:
    return TurnPlanner(compiled)

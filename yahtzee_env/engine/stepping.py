"""An environment's whole step as one compiled call: check, move, reset, observe."""

from typing import NamedTuple

import numpy as np

from .encoding import Encoder, observe, write_mask
from .jit import inline, kernel
from .moves import deal, finish, from_faces, is_legal, move, score_of, write_scorecard
from .records import Array, Board, Integer, Tables

NEXT_STEP, SAME_STEP, DISABLED = range(3)
DEAL = -(2**63)  # an action that no caller can send


class Settings(NamedTuple):
    faces: bool  # the keep encoding
    strict: bool  # whether an illegal move is an error rather than a forfeit
    autoreset: int


class View(NamedTuple):
    """What the learner sees of each game."""

    observations: Array
    masks: Array
    scores: Array


class Results(NamedTuple):
    rewards: Array
    terminated: Array
    illegal: Array
    scorecards: Array  # [cards, lines, games], filled where terminated


@inline
def _legal_move(tables: Tables, board: Board, index: int, faces: bool, action: int) -> int:
    """An action inside the space in the positions encoding, or -1 if it is illegal."""
    if faces:
        action = from_faces(tables, board.games[index].roll, action)
    return action if is_legal(tables, board, index, action) else -1


@inline
def _keeps(tables: Tables, faces: bool) -> int:
    return tables.spec[0].first_roll if faces else tables.spec[0].patterns


@inline
def _in_space(tables: Tables, faces: bool, action: int) -> bool:
    return 0 <= action < _keeps(tables, faces) + tables.spec[0].turns


@inline
def _first_refused(tables: Tables, board: Board, settings: Settings, actions: Array) -> int:
    for index in range(len(actions)):
        action, done = actions[index], board.games[index].done
        if settings.autoreset == DISABLED and done:
            return index
        if not _in_space(tables, settings.faces, action) and not done:
            return index
        checked = settings.strict and not done
        if checked and _legal_move(tables, board, index, settings.faces, action) < 0:
            return index
    return -1


@inline
def _play(tables: Tables, board: Board, index: int, faces: bool, action: int, out: Results) -> None:
    action = _legal_move(tables, board, index, faces, action)
    if action < 0:
        out.illegal[index] = True
        finish(board, index)
    else:
        out.rewards[index] = move(tables, board, index, action)


@kernel
def play_moves(
    tables: Tables, board: Board, settings: Settings, actions: Array, out: Results
) -> int:
    """Move in every unfinished game and return -1, or move in none and return a refused game."""
    refused = _first_refused(tables, board, settings, actions)
    for index in range(len(actions) if refused < 0 else 0):
        if not board.games[index].done:
            _play(tables, board, index, settings.faces, actions[index], out)
    return refused


@inline
def _look(
    tables: Tables, encoder: Encoder, board: Board, index: Integer, faces: bool, view: View
) -> None:
    observe(tables, encoder, board, index, 0, view.observations)
    write_mask(tables, board, index, faces, view.masks)
    view.scores[index] = score_of(board, index, 0)


@inline
def _rerolls_first(tables: Tables, faces: bool, actions: Array, order: Array) -> None:
    """Sort the games by their kind of move, so that the processor can predict its branches."""
    keeps, front, back = _keeps(tables, faces), 0, len(order) - 1
    for index in range(len(actions)):
        order[np.uint64(front)] = order[np.uint64(back)] = index
        front += actions[index] < keeps
        back -= actions[index] >= keeps


@kernel
def step_solitaire(
    tables: Tables,
    encoder: Encoder,
    board: Board,
    settings: Settings,
    order: Array,
    actions: Array,
    out: Results,
    view: View,
    final: View,
) -> int:
    """`play_moves`, then reset and observe. `final` is written where SAME_STEP resets a game."""
    refused = _first_refused(tables, board, settings, actions)
    if refused >= 0:
        return refused
    _rerolls_first(tables, settings.faces, actions, order)
    for index in order:
        game = board.games[index]
        if game.done:
            deal(tables, board, index)
        else:
            _play(tables, board, index, settings.faces, actions[index], out)
            if game.done:
                out.terminated[index] = True
                write_scorecard(tables, board, index, 0, out.scorecards)
    # Views are written in the games' own order, because each row spills into the next.
    for slot in range(len(actions) if settings.autoreset == SAME_STEP else 0):
        if out.terminated[slot]:
            _look(tables, encoder, board, np.uint64(slot), settings.faces, final)
            deal(tables, board, slot)
    for slot in range(len(actions)):
        _look(tables, encoder, board, np.uint64(slot), settings.faces, view)
    return -1


@kernel
def step_one(
    tables: Tables, encoder: Encoder, board: Board, view: View, faces: bool, action: int
) -> tuple[float, int, bool]:
    """A lone game's legal move, or `DEAL`: its reward, score and end.

    Any other action changes nothing, and gives a reward of -1.
    """
    gain = 0
    if action == DEAL:
        deal(tables, board, 0)
    elif board.games[0].done or not _in_space(tables, faces, action):
        return -1.0, 0, False
    else:
        action = _legal_move(tables, board, 0, faces, action)
        if action < 0:
            return -1.0, 0, False
        gain = move(tables, board, 0, action)
    _look(tables, encoder, board, 0, faces, view)
    return float(gain), view.scores[0], board.games[0].done != 0

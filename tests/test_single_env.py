import copy
import pickle
import warnings

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from helpers import FIXTURES, at, box, legal_moves
from hypothesis import given, settings
from hypothesis import strategies as st
from sb3_contrib import MaskablePPO
from stable_baselines3.common.env_checker import check_env as sb3_check_env

import yahtzee_env
from yahtzee_agents import load_agent
from yahtzee_env import PRESETS, to_faces, to_positions

IDS = ["Yahtzee-v0", "TripleYahtzee-v0", "PaintedYahtzee-v0", "Yatzy-v0"]


@pytest.mark.parametrize("players", [1, 3])
@pytest.mark.parametrize("observation", ["features", "raw"])
@pytest.mark.parametrize("rules", PRESETS)
def test_contract(rules, observation, players):
    opponents = [load_agent("random", rules)] * (players - 1)
    options = {"observation": observation, "opponents": opponents, "seat": players - 1}
    env = gym.make("Yahtzee-v0", rules=rules, on_illegal="raise", render_mode="ansi", **options)
    seen, info = env.reset(seed=np.int64(3))
    random, total, done, earlier = np.random.default_rng(0), 0, False, []
    while not done:
        assert seen in env.observation_space
        assert info["action_mask"].dtype == np.int8
        assert (
            info["action_mask"].tolist()
            == env.action_masks().tolist()
            == env.state.mask[0].tolist()
        )
        assert (env.state.observe(observation)[0] == seen).all()
        earlier.append((seen, seen.copy()))
        seen, reward, done, truncated, info = env.step(legal_moves(info["action_mask"], random))
        total += reward
        assert (type(reward), type(done), truncated, info["score"]) == (float, bool, False, total)
    assert info["action_mask"].any()
    assert info["scorecard"]["total"] == total
    assert all((kept == original).all() for kept, original in earlier)
    assert list(env.observation_slices.values())[-1].stop == len(seen)
    assert "Game over" in env.render()
    with pytest.raises(gym.error.ResetNeeded, match="game is over"):
        env.step(0)


@pytest.mark.parametrize("name", IDS)
def test_both_libraries_checkers_pass(name):
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        # The checkers ignore the mask, and the environment is right to say so.
        warnings.filterwarnings("ignore", "An illegal move forfeited")
        check_env(gym.make(name))
        sb3_check_env(gym.make(name))


def test_stock_maskable_ppo_needs_no_glue():
    model = MaskablePPO("MlpPolicy", gym.make("Yahtzee-v0", on_illegal="raise"), n_steps=128).learn(
        256
    )
    assert len(model.ep_info_buffer) >= 6


@pytest.mark.parametrize("name", IDS)
def test_recorded_playthrough(name):
    """A difference means that results can change. That needs a new id, not a new recording."""
    env = gym.make(name, render_mode="ansi")
    seen, info = env.reset(seed=2026)
    lines, done = [], False
    while not done:
        legal = np.flatnonzero(info["action_mask"])
        action = legal[7 * len(lines) % len(legal)]
        line = f"{env.state.dice[0]} {env.action_name(action)}"
        line += (
            f" | {len(legal)} legal, observation {seen.astype(float) @ np.arange(len(seen)):.1f}"
        )
        seen, reward, done, _, info = env.step(action)
        lines.append(f"{line}, reward {reward:g}")
    recording = "\n".join([*lines, env.render(), ""])
    assert recording == (FIXTURES / "playthroughs" / f"{name}.txt").read_text()


def test_observation_slices_hold_what_the_docs_say():
    env = gym.make("Yahtzee-v0")
    position = {"dice": [6, 2, 6, 2, 6], "rolls_left": 1, "card": {"fives": 20, "yahtzee": 50}}
    seen, info = env.reset(options=position)
    part = {name: seen[where].tolist() for name, where in env.observation_slices.items()}
    assert info["score"] == 70
    assert np.reshape(part["dice"], (6, 5)).sum(axis=1).tolist() == [0, 2, 0, 0, 0, 3]
    assert part["rolls_left"] == [0, 1, 0]
    assert part["open"] == [1, 1, 1, 1, 0, 1, 1, 1, 1, 1, 1, 0, 1]
    assert part["yahtzee_scored"] + part["upper_made"] + part["upper_out_of_reach"] == [1, 0, 0]
    assert part["boxes_left"] + part["upper_total"] == pytest.approx([11 / 13, 20 / 63])
    assert part["upper_lead"] == pytest.approx([5 / 32])
    assert sum(part["upper_lead_steps"]) == pytest.approx(16 + 5, abs=1e-4)
    points = [0, 4, 0, 0, 0, 18, 22, 0, 25, 0, 0, 0, 22]
    assert np.multiply(part["points"], 50) == pytest.approx(points)
    assert np.multiply(part["upper_lead_after"], 16) == pytest.approx(
        [2, 3, -4, -7, 0, 5], abs=1e-4
    )


def test_the_two_keep_encodings_play_the_same_game():
    by_position, by_face = gym.make("Yahtzee-v0"), gym.make("Yahtzee-v0", keeps="faces")
    assert (by_position.action_space.n, by_face.action_space.n) == (44, 223)
    by_position.reset(seed=5)
    by_face.reset(seed=5)
    random, done = np.random.default_rng(0), False
    while not done:
        state, legal = by_position.state, np.flatnonzero(by_position.action_masks())
        converted = to_faces(state[[0] * len(legal)], legal)
        assert sorted(converted) == np.flatnonzero(by_face.action_masks()).tolist()
        assert (to_positions(state[[0] * len(legal)], converted) == legal).all()
        pick = random.integers(len(legal))
        assert by_position.action_name(legal[pick]) == by_face.action_name(converted[pick])
        seen, reward, done, _, _ = by_position.step(legal[pick])
        assert np.array_equal(
            np.append(*by_face.step(converted[pick])[:2]), np.append(seen, reward)
        )


def test_an_unlisted_pattern_is_the_same_move():
    listed, twin = at("classic", "12555", rolls_left=2), at("classic", "12555", rolls_left=2)
    assert listed.action_masks()[[0b01100, 0b11000]].tolist() == [True, False]
    assert twin.action_name(0b11000) == "keep 5 5"
    assert (listed.step(0b01100)[0] == twin.step(0b11000)[0]).all()


def test_a_forfeit_ends_the_game_and_warns_once():
    env = at("classic", "12346", {"chance": 20}, on_illegal="forfeit")
    with pytest.warns(UserWarning, match="action_mask"):
        _, reward, done, _, info = env.step(0)
    assert (reward, done, info["illegal_action"], info["score"]) == (0, True, True, 20)
    env.reset(options={"rolls_left": 0})
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert env.step(0)[2]


@pytest.mark.parametrize("mode", ["forfeit", "raise"])
@pytest.mark.parametrize("action", [-1, 44, 2**70, -(2**63), 1.0, "1", None, True, [1, 2]])
def test_an_action_outside_the_space_raises_and_changes_nothing(mode, action):
    env, untouched = (at("classic", "12346", rolls_left=1, on_illegal=mode) for _ in range(2))
    with pytest.raises(ValueError, match=r"[aA]ction"):
        env.step(action)
    assert (env.step(np.array(1))[0] == untouched.step(1)[0]).all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"dice": [1, 2, 3]}, "list of 5 dice"),
        ({"dice": [1, 2, 3, 4, 7]}, "between 1 and 6"),
        ({"rolls_left": 3}, "rolls_left must be between 0 and 2"),
        ({"card": {"twos": 3}}, "twos cannot hold 3"),
        ({"card": {"chance": 0}}, "chance cannot hold 0"),
        ({"card": {"yatzee": 50}}, "Did you mean 'yahtzee'"),
        ({"card": {"yahtzee": 50, "yahtzee_bonus": 100}}, "cannot have earned"),
        ({"card": [{}, {}]}, "has 1 card"),
        ({"card": dict.fromkeys(PRESETS["classic"].box_names, 0) | {"chance": 5}}, "already over"),
        ({"roll_left": 1}, "Did you mean 'rolls_left'"),
    ],
)
def test_an_impossible_position_raises_and_changes_nothing(options, message):
    env, untouched = (at("classic", "12346", rolls_left=1) for _ in range(2))
    with pytest.raises(ValueError, match=message):
        env.reset(seed=9, options=options)
    assert (env.step(0)[0] == untouched.step(0)[0]).all()


def nested(inner):
    names = st.sampled_from(["ones", "yahtzee", "yahtzee_bonus", 3])
    return st.lists(inner, max_size=5) | st.dictionaries(names, inner)


NUMBERS = st.booleans() | st.integers() | st.integers(0, 6) | st.floats()
ANYTHING = st.recursive(st.none() | NUMBERS | st.text(max_size=4), nested, max_leaves=8)


@settings(max_examples=400)
@given(st.dictionaries(st.sampled_from(["dice", "rolls_left", "card", "others"]), ANYTHING))
def test_any_position_is_played_or_refused_with_a_value_error(options):
    env = gym.make("Yahtzee-v0")
    try:
        seen, info = env.reset(options=options)
    except ValueError:
        return
    assert seen in env.observation_space
    assert info["action_mask"].any()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"rules": "clasic"}, "Did you mean 'classic'"),
        ({"keeps": "face"}, "Did you mean 'faces'"),
        ({"rules": "painted", "keeps": "faces"}, "interchangeable"),
        ({"observation": "pixels"}, "observation"),
        ({"on_illegal": "ignore"}, "on_illegal"),
        ({"reward": "win"}, "needs opponents"),
        ({"opponents": ["optimal"]}, "load_agent"),
        ({"seat": 1}, "seat"),
    ],
)
def test_bad_arguments(options, message):
    with pytest.raises(ValueError, match=message):
        gym.make("Yahtzee-v0", **options)


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda env: pickle.loads(pickle.dumps(env))])
def test_a_copy_continues_the_game_on_its_own(duplicate):
    env = at("hasbro", "12346", {"ones": 2}, rolls_left=2)
    twin = duplicate(env)
    for action in (0, 1, box("hasbro", "chance")):
        assert (env.step(action)[0] == twin.step(action)[0]).all()
    assert (env.reset()[0] == twin.reset()[0]).all()


def test_the_state_is_a_read_only_snapshot_without_the_dice_key():
    env = at("classic", "64321", rolls_left=2)
    state = env.state
    env.step(0)
    assert (state.dice.tolist(), state.rolls_left.tolist()) == ([[1, 2, 3, 4, 6]], [2])
    for array in (state.dice, state.rolls_left, state.mask, state.cards, state.points):
        with pytest.raises(ValueError, match="read-only"):
            array[0] = 0
    assert env.state.board.games[["stream", "key", "number"]].tolist() == [(0, 0, 0)]


def test_rendering(capsys):
    at("classic", "22555", {"ones": 3}, render_mode="human")
    text = " ".join(capsys.readouterr().out.split())
    assert "Dice: 2 2 5 5 5" in text
    assert "ones 3 twos (4)" in text
    frames = [at("painted", dice, render_mode="rgb_array").render() for dice in ("11111", "12345")]
    assert frames[0].dtype == np.uint8
    assert frames[0].shape == frames[1].shape
    assert (frames[0] != frames[1]).any()


def test_wrappers():
    env = yahtzee_env.RegretInfo(gym.make("Yahtzee-v0", rules="free-joker"))
    env = yahtzee_env.DictObservation(yahtzee_env.TerminalReward(env), "obs", "mask", bool)
    seen, _ = env.reset(seed=0, options={"dice": [1, 1, 6, 6, 6]})
    assert seen in env.observation_space
    seen, reward, done, _, info = env.step(box("classic", "full_house"))
    assert info["regret"] == pytest.approx(265.12 - 253.91, abs=0.01)
    while not done:
        assert reward == 0
        assert (seen["mask"] == env.action_masks()).all()
        seen, reward, done, _, info = env.step(seen["mask"].argmax())
    assert reward == info["score"] > 0

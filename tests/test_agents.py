import base64
import json
import pickle
import zipfile
from dataclasses import replace
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import torch
from helpers import ROOT, YACHT, at, box
from sb3_contrib import MaskablePPO

from yahtzee_agents import evaluate, load_agent, match
from yahtzee_env import PRESETS, to_positions


@pytest.mark.parametrize(
    ("name", "rules", "low", "high"),
    [
        ("random", "hasbro", 43, 49),
        ("greedy", "hasbro", 216.5, 219.5),
        ("tips", "hasbro", 220, 245),
        ("heuristic", "hasbro", 244.5, 254),
        ("optimal", "hasbro", 254.587, 254.588),
        ("ppo", "hasbro", 253.3, 254.5),
        ("ppo", "classic", 252.5, 254.4),
        ("sb3-ppo", "hasbro", 251, 254.5),
        ("planner", "hasbro", 254.5, 254.588),
        ("ppo", "yatzy", 245, 248.4),
        ("planner", "yatzy", 248.2, 248.44),
        ("heuristic", "yatzy", 235, 248.4),
        ("heuristic", YACHT, 180, 191.7),
    ],
)
def test_strength_where_there_is_an_oracle(name, rules, low, high):
    assert low < evaluate([name], rules, 1500)["agents"][0]["expected"] < high


@pytest.mark.parametrize(
    ("rules", "ladder"),
    [
        ("triple", ["random", "greedy", "ppo", "planner"]),
        ("triple", ["greedy", "heuristic", "planner"]),
        ("painted", ["random", "greedy", "heuristic", "planner"]),
    ],
)
def test_strength_where_there_is_none(rules, ladder):
    results = evaluate(ladder, rules, 400)
    means = [row["mean"] for row in results["agents"]]
    assert means == sorted(means)
    assert results["optimum"] is None
    assert "expected" not in results["agents"][0]


def test_the_duelist_plays_for_the_win():
    """On the last turn, 21 behind: five dice that are worth 20 now are no use."""
    card = dict.fromkeys(at("hasbro", "11111").rules.box_names[:-1], 0)
    env = gym.make("Yahtzee-v0", rules="hasbro", opponents=[load_agent("random")], seat=1)
    others = [card | {"chance": 21}]
    env.reset(options={"dice": [4] * 5, "rolls_left": 1, "card": card, "others": others})
    assert load_agent("optimal", "hasbro").act(env.state) == box("hasbro", "chance")
    assert load_agent("duelist", "hasbro").act(env.state) < 31
    assert match(["duelist", "optimal"], "hasbro", 1000)["agents"][0]["win_rate"] > 0.48


@pytest.mark.parametrize(
    "name", ["random", "greedy", "tips", "heuristic", "optimal", "ppo", "duelist"]
)
def test_every_agent_plays_a_vector_environment_with_finished_games(name):
    agent = load_agent(name)
    envs = gym.make_vec("Yahtzee-v0", 8, on_illegal="raise", opponents=[agent] * 2)
    envs.reset(seed=0)
    for _ in range(45):
        actions = agent.act(envs.state)
        assert envs.state.mask[np.arange(8), actions].all()
        envs.step(actions)


def test_random_is_uniform_and_follows_its_seed():
    envs = gym.make_vec("Yahtzee-v0", 20_000)
    envs.reset(seed=0, options={"dice": [1, 1, 2, 2, 2], "card": {"ones": 0}})
    actions = load_agent("random", seed=1).act(envs.state)
    legal = envs.state.mask[0]
    assert np.bincount(actions) / 20_000 == pytest.approx(legal / legal.sum(), abs=0.006)
    assert (actions == load_agent("random", seed=1).act(envs.state)).all()
    assert (actions != load_agent("random", seed=2).act(envs.state)).any()


@pytest.mark.parametrize(
    ("name", "rules", "message"),
    [
        ("optimol", "classic", "Did you mean 'optimal'"),
        ("tips", "yatzy", "classic card"),
        ("optimal", "triple", "too large"),
        ("ppo", "mini", "No shipped ppo model.*hasbro"),
        ("missing.py:Agent", "classic", "no file missing.py"),
        ("no_such_module:Agent", "classic", "No module named"),
        (f"{ROOT}/examples/my_agent.py:Colector", "classic", "Did you mean 'Collector'"),
        (YACHT, "classic", "needs a method act"),
        (str(ROOT / "examples"), "classic", "run.json: there is no such file"),
    ],
)
def test_agents_that_cannot_be_loaded(name, rules, message):
    with pytest.raises(ValueError, match=message):
        load_agent(name, rules)


@pytest.mark.parametrize("name", ["tips", "greedy", "optimal", "ppo"])
def test_an_agent_loaded_for_other_rules_says_so(name):
    with pytest.raises(ValueError, match="yatzy"):
        load_agent(name).act(at("yatzy", "12345").state)


def test_a_varied_preset_does_not_pass_for_the_preset():
    assert evaluate(["random"], replace(PRESETS["mini"], rolls=1), 2)["rules"] == "mini-variant"


def test_the_forms_of_a_users_agent(tmp_path):
    source = tmp_path / "my agénts.py"
    source.write_text(
        "def function(games): return games.mask.argmax(axis=1)\n"
        "class Plain:\n    def act(self, state): return function(state)\n"
        "class Informed(Plain):\n"
        "    def __init__(self, rules, seed): assert (rules.name, seed) == ('mini', 3)\n"
        "instance = Plain()\n"
        "def factory(rules): return instance\n"
    )
    names = [
        f"{source}:{name}" for name in ("function", "Plain", "Informed", "instance", "factory")
    ]
    assert len({row["mean"] for row in evaluate(names, "mini", 20, seed=3)["agents"]}) == 1


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


@pytest.mark.parametrize(
    ("options", "policy"),
    [
        ({}, {}),
        (
            {"keeps": "faces", "observation": "raw"},
            {"activation_fn": torch.nn.ReLU, "net_arch": [16]},
        ),
    ],
)
def test_a_maskable_ppo_zip_plays_as_it_does_in_the_library(options, policy, tmp_path):
    env = gym.make("Yahtzee-v0", **options)
    model = MaskablePPO("MlpPolicy", env, policy_kwargs=policy, seed=0)
    model.save(tmp_path / "model.zip")
    agent, done = load_agent(tmp_path / "model.zip"), False
    seen, _ = env.reset(seed=0)
    while not done:
        action, _ = model.predict(seen, action_masks=env.action_masks(), deterministic=True)
        assert agent.act(env.state) == (to_positions(env.state, action) if options else action)
        seen, _, done, _, _ = env.step(action)
    with pytest.raises(ValueError, match="fits no environment"):
        load_agent(tmp_path / "model.zip", "yatzy")


def test_loading_a_zip_runs_none_of_its_pickles(tmp_path):
    MaskablePPO("MlpPolicy", gym.make("Yahtzee-v0")).save(tmp_path / "model.zip")
    trap = Trap(tmp_path / "sprung")
    with zipfile.ZipFile(tmp_path / "model.zip") as honest:
        data, weights = json.loads(honest.read("data")), honest.read("policy.pth")
    data["policy_class"][":serialized:"] = base64.b64encode(pickle.dumps(trap)).decode()
    torch.save({"action_net.weight": trap}, tmp_path / "trap.pth")
    for name, policy in [("a.zip", weights), ("b.zip", (tmp_path / "trap.pth").read_bytes())]:
        with zipfile.ZipFile(tmp_path / name, "w") as archive:
            archive.writestr("data", json.dumps(data))
            archive.writestr("policy.pth", policy)
    load_agent(tmp_path / "a.zip")
    with pytest.raises(ValueError, match="more than tensors"):
        load_agent(tmp_path / "b.zip")
    assert not trap.path.exists()

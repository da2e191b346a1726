import copy
from functools import partial

import gymnasium as gym
import numpy as np
import pytest
from env_helpers import FirstLegal, assert_same_info, play_on
from gymnasium.utils.env_checker import data_equivalence
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from helpers import legal_moves
from sb3_contrib import MaskablePPO
from sb3_contrib.common.maskable.evaluation import evaluate_policy
from stable_baselines3.common.vec_env import DummyVecEnv

import yahtzee_env
from yahtzee_agents import ExpectedScoreCallback, YahtzeeVecEnv, load_agent
from yahtzee_env import PRESETS


@pytest.mark.parametrize("mode", AutoresetMode)
@pytest.mark.parametrize(
    ("rules", "keeps", "opponents"),
    [("classic", "faces", 0), ("triple", "positions", 0), ("mini", "positions", 2)],
)
def test_it_equals_gymnasiums_own_vectorization(mode, rules, keeps, opponents):
    options = {"rules": rules, "keeps": keeps, "seat": "random"}
    if opponents:
        options |= {"opponents": [load_agent("random", rules)] * opponents, "reward": "margin"}
    native = gym.make_vec("Yahtzee-v0", 4, autoreset_mode=mode, **options)
    synced = SyncVectorEnv([partial(gym.make, "Yahtzee-v0", **options)] * 4, autoreset_mode=mode)
    assert native.metadata["autoreset_mode"] is native.autoreset_mode is mode
    random, ends = np.random.default_rng(0), 0
    assert data_equivalence(native.reset(seed=7), synced.reset(seed=7))
    for _ in range(150):
        actions = legal_moves(native.action_masks(), random)
        (*ours, our_info), (*theirs, their_info) = native.step(actions), synced.step(actions)
        assert data_equivalence(ours, theirs)
        assert_same_info(our_info, their_info)
        ends += ours[2].sum()
        if mode is AutoresetMode.DISABLED and ours[2].any():
            request = {"reset_mask": ours[2]}
            assert (
                native.reset(options=request)[0] == synced.reset(options=dict(request))[0]
            ).all()
            assert "reset_mask" in request
    assert ends >= 4


@pytest.mark.parametrize("rules", PRESETS)
def test_ten_million_random_steps(rules):
    envs = gym.make_vec("Yahtzee-v0", 2000, rules=rules, on_illegal="raise")
    random, totals = np.random.default_rng(0), np.zeros(2000)
    _, info = envs.reset(seed=0)
    # Fresh preferences for every step would cost more than the steps do.
    likes = random.integers(1, 128, (7000, info["action_mask"].shape[1]), np.int8)
    for step in range(5000):
        actions = (info["action_mask"] * likes[step : step + 2000]).argmax(axis=1)
        seen, rewards, done, _, info = envs.step(actions)
        totals += rewards
        assert -1 <= seen.min() <= seen.max() <= 1
        assert info["action_mask"].any(axis=1).all()
        assert (totals == info["score"]).all()
        totals[done] = 0


@pytest.mark.parametrize("actions", [[0, 0, 44], [0, 0, -1], [0, 0], [0.0, 0.0, 0.0], [0, 0, 31]])
def test_one_bad_action_moves_no_game(actions):
    envs = gym.make_vec("Yahtzee-v0", 3, on_illegal="raise")
    envs.reset(seed=[1, 2, 3], options={"card": {"ones": 1}})
    envs.step([0, 0, 0])
    untouched = copy.deepcopy(envs)
    with pytest.raises(ValueError, match=r"Environment 2|one integer action"):
        envs.step(actions)
    assert (envs.step([1, 1, 1])[0] == untouched.step([1, 1, 1])[0]).all()


@pytest.mark.parametrize("count", [0, 10**9, 2.5])
def test_too_many_environments_are_refused_at_once(count):
    with pytest.raises(ValueError, match="number of environments"):
        gym.make_vec("Yahtzee-v0", count)


@pytest.mark.filterwarnings("ignore:An illegal move")
@pytest.mark.parametrize("mode", ["NextStep", "SameStep"])
def test_vector_wrappers(mode):
    envs = gym.make_vec("Yahtzee-v0", 500, rules="mini", keeps="faces", autoreset_mode=mode)
    envs = yahtzee_env.VectorRegretInfo(yahtzee_env.VectorTerminalReward(envs))
    envs = yahtzee_env.VectorDictObservation(envs)
    assert envs.autoreset_mode == AutoresetMode(mode)
    seen, _ = envs.reset(seed=0)
    random, totals, playing = np.random.default_rng(0), np.zeros(500), np.ones(500, bool)
    while playing.any():
        assert seen in envs.observation_space
        careless = random.random((500, 1)) < 0.05
        seen, rewards, done, _, info = envs.step(
            legal_moves(seen["action_mask"] | careless, random)
        )
        assert (rewards == info.get("final_info", info)["score"] * done).all()
        totals += (rewards + info["regret"]) * playing
        playing &= ~done
    optimum = yahtzee_env.solve("mini").expected_score
    assert totals.mean() == pytest.approx(optimum, abs=4 * totals.std() / 500**0.5)


def test_the_sb3_vec_env_equals_a_dummy_vec_env():
    native, dummy = YahtzeeVecEnv(3), DummyVecEnv([partial(gym.make, "Yahtzee-v0")] * 3)
    for envs in (native, dummy):
        envs.seed(4)
        envs.set_options([{"card": {"ones": 3}}, {}, {"dice": [6] * 5}])
    assert (native.reset() == dummy.reset()).all()
    random, episodes = np.random.default_rng(0), []
    for _ in range(80):
        actions = legal_moves(np.stack(native.env_method("action_masks")), random)
        ours, theirs = native.step(actions), dummy.step(actions)
        episodes += [(info.pop("episode"), info["score"]) for info in ours[3] if "episode" in info]
        assert data_equivalence(ours, theirs)
    assert episodes[-1][0]["r"] == episodes[-1][1]


def test_maskable_ppo_on_the_vec_env_with_the_grading_callback():
    envs = YahtzeeVecEnv(64, rules="mini", keeps="faces", on_illegal="raise")
    grader = ExpectedScoreCallback(every=5000, games=200)
    model = MaskablePPO("MlpPolicy", envs, 3e-3, n_steps=16, batch_size=256, n_epochs=2, seed=0)
    model.learn(20_000, callback=grader)
    assert 25 < grader.history[-1]["expected"] < yahtzee_env.solve("mini").expected_score
    assert evaluate_policy(model, envs, 640)[0] == pytest.approx(
        grader.history[-1]["expected"], abs=3
    )


def test_a_snapshot_continues_exactly_and_a_foreign_or_damaged_one_is_refused():
    options = {"opponents": [load_agent("greedy")], "seat": "random", "reward": "margin"}
    envs, other = (gym.make_vec("Yahtzee-v0", 8, **options) for _ in range(2))
    envs.reset(seed=0)
    saved = envs.snapshot()
    other.restore(saved)
    with pytest.raises(ValueError, match="other rules"):
        gym.make_vec("Yahtzee-v0", 8, rules="hasbro", **options).restore(saved)
    with pytest.raises(ValueError, match="other arguments"):
        gym.make_vec("Yahtzee-v0", 9, **options).restore(saved)
    for part in ("games", "cards", "seats"):
        with pytest.raises(ValueError, match="damaged"):
            other.restore(saved | {part: saved[part] | 64})
    assert data_equivalence(envs.step([31] * 8), other.step([31] * 8), exact=True)


@pytest.mark.parametrize("mode", ["sync", "vector_entry_point"])
def test_wrapped_vector_environments_offer_masks(mode):
    envs = yahtzee_env.VectorTerminalReward(gym.make_vec("Yahtzee-v0", 3, vectorization_mode=mode))
    _, info = envs.reset(seed=0)
    assert (envs.action_masks() == info["action_mask"]).all()


@pytest.mark.parametrize("options", [5, [1], "dice"])
def test_options_must_be_a_dict_everywhere(options):
    for env in (gym.make_vec("Yahtzee-v0", 2), yahtzee_env.aec_env(2), gym.make("Yahtzee-v0")):
        with pytest.raises(ValueError, match="must be a dict"):
            env.unwrapped.reset(options=options)


@pytest.mark.parametrize(
    ("taken", "restored"),
    [
        ({"opponents": [FirstLegal()], "reward": "win"}, {"reward": "margin"}),
        ({"opponents": [FirstLegal()], "seat": 1}, {"seat": 0}),
        ({"opponents": [FirstLegal()], "seat": 0}, {"seat": "random"}),
        ({"target": 250}, {"target": 300}),
        ({"target": 250}, {"target": None}),
        ({}, {"max_episode_steps": 5}),
    ],
)
def test_a_snapshot_taken_with_other_arguments_is_refused_by_name(taken, restored):
    envs, other = (gym.make_vec("Yahtzee-v0", 2, **own) for own in (taken, taken | restored))
    envs.reset(seed=0)
    before = other.reset(seed=5)[0]
    with pytest.raises(ValueError, match=f"other arguments: {next(iter(restored))}="):
        other.restore(envs.snapshot())
    assert (other.state.observe() == before).all()


def test_a_snapshot_of_the_first_release_restores_unless_its_seats_differ():
    envs, same, other = (
        gym.make_vec("Yahtzee-v0", 2, opponents=[FirstLegal()], seat=seat) for seat in (1, 1, 0)
    )
    envs.reset(seed=0)
    released = {name: part for name, part in envs.snapshot().items() if name != "arguments"}
    assert set(released) == {"games", "cards", "entries", "rules", "seats", "paid"}
    same.restore(released)
    assert data_equivalence(envs.step([31, 0]), same.step([31, 0]), exact=True)
    with pytest.raises(ValueError, match="seat=0"):
        other.restore(released)


def test_a_snapshot_keeps_the_steps_taken_and_the_points_paid():
    options = {"max_episode_steps": 3, "observation": lambda state: state.dice}
    envs, other = (gym.make_vec("Yahtzee-v0", 2, **options) for _ in range(2))
    envs.reset(seed=0)
    envs.step([43, 43])
    other.restore(envs.snapshot())
    steps = [other.step([0, 0]) for _ in range(2)]
    assert [(step[1].sum(), step[3].all()) for step in steps] == [(0, False), (0, True)]


@pytest.mark.parametrize("mode", ["NextStep", "SameStep"])
def test_threads_play_the_same_games_as_small_batches_do(mode):
    options = {"rules": "mini", "autoreset_mode": mode}
    serial, threaded = (gym.make_vec("Yahtzee-v0", 7001, threads=n, **options) for n in (1, 3))
    for envs in (serial, threaded):
        envs.reset(seed=0)
    assert play_on(serial) == play_on(threaded)
    # Rows at the seams between parts, against the observation that one pass writes.
    seen, *_, info = threaded.step(threaded.action_masks().argmax(axis=1))
    assert (seen == threaded.state.observe()).all()
    assert (info["action_mask"] == threaded.state.mask).all()
    actions = threaded.action_masks().argmax(axis=1)
    actions[np.flatnonzero(~threaded.state.done)[-1]] = -1
    with pytest.raises(ValueError, match="outside the action space"):
        threaded.step(actions)
    assert (seen == threaded.state.observe()).all()


@pytest.mark.parametrize(
    "options", [{"on_illegal": "replace"}, {"max_episode_steps": 5}, {"full_info": True}]
)
def test_the_sb3_vec_env_reports_replacements_and_truncations(options):
    options = options | {"rules": "mini"}
    native = YahtzeeVecEnv(3, **options)
    dummy, random = (
        DummyVecEnv([partial(gym.make, "Yahtzee-v0", **options)] * 3),
        np.random.default_rng(0),
    )
    for envs in (native, dummy):
        envs.seed(4)
        envs.reset()
    for _ in range(30):
        actions = legal_moves(native.action_masks() | ("on_illegal" in options), random)
        ours, theirs = native.step(actions), dummy.step(actions)
        assert [bool(info.pop("episode", None)) for info in ours[3]] == ours[2].tolist()
        assert data_equivalence(ours, theirs)
        assert data_equivalence(native.reset_infos, dummy.reset_infos)


def test_the_sb3_vec_env_acts_on_the_listed_games_alone():
    native, dummy = YahtzeeVecEnv(3), DummyVecEnv([partial(gym.make, "Yahtzee-v0")] * 3)

    def session(envs):
        envs.seed(4)
        envs.reset()
        envs.set_attr("label", "all")
        envs.set_attr("label", "second", indices=1)
        envs.env_method("reseed", 9, indices=[2])
        return (
            envs.get_attr("label"),
            [state.dice for state in envs.get_attr("state", [2, 0])],
            envs.env_method("reset", seed=8, options={"card": {"ones": 1}}, indices=0),
            envs.env_method("action_masks", indices=[0]),
            envs.env_method("action_name", 3, indices=[1, 2]),
            envs.step(np.zeros(3, int)),
        )

    assert data_equivalence(session(native), session(dummy))
    with pytest.raises(ValueError, match="share render_mode"):
        native.set_attr("render_mode", "ansi", indices=0)
    with pytest.raises(ValueError, match="acts on all games"):
        native.env_method("snapshot", indices=0)

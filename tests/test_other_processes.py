"""Environments in forked and spawned processes."""

import multiprocessing
import pickle
from concurrent.futures import ProcessPoolExecutor

import gymnasium as gym
import pytest
from env_helpers import play_on

needs_fork = pytest.mark.skipif(
    "fork" not in multiprocessing.get_all_start_methods(), reason="no fork here"
)


@pytest.fixture(scope="module")
def afresh():
    """Calls a function in a new process. Ray crashes the forks of one that has used it."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        yield lambda function, *arguments: pool.submit(function, *arguments).result()


def first_observations(options):
    envs = gym.make_vec("Yahtzee-v0", 2, **options)
    seen = [envs.reset(seed=1)[0].tolist(), envs.step([0, 32])[0].tolist()]
    envs.close()
    return seen


@pytest.mark.parametrize("context", [pytest.param("fork", marks=needs_fork), "spawn"])
def test_asynchronous_environments_play_the_same_games(afresh, context):
    options = {"vectorization_mode": "async", "vector_kwargs": {"context": context}}
    assert afresh(first_observations, options) == first_observations({})


def played_by_fork_parent_and_copy():
    envs = gym.make_vec("Yahtzee-v0", 5000, rules="mini", threads=2)
    envs.reset(seed=0)
    play_on(envs, 3)
    twin, forking = pickle.loads(pickle.dumps(envs)), multiprocessing.get_context("fork")
    answers = forking.Queue()
    child = forking.Process(target=lambda: answers.put(play_on(envs, 3)), daemon=True)
    child.start()
    played = answers.get(timeout=60), play_on(envs, 3), play_on(twin, 3)
    child.join()
    return played


@needs_fork
def test_a_threaded_environment_survives_a_fork_and_a_pickle(afresh):
    forked, parent, twin = afresh(played_by_fork_parent_and_copy)
    assert forked == parent == twin

import numpy as np
from helpers import legal_moves


class FirstLegal:
    def act(self, state):
        return state.mask.argmax(axis=1)


def assert_same_info(ours, theirs):
    assert ours.keys() == theirs.keys()
    for key, value in theirs.items():
        if isinstance(value, dict):
            assert_same_info(ours[key], value)
        else:
            assert all(map(np.array_equal, ours[key], value)), key


def play_on(envs, steps=20):
    """Each step's arrays and final observations, as bytes."""
    random, record = np.random.default_rng(0), []
    for _ in range(steps):
        seen, rewards, done, _, info = envs.step(legal_moves(envs.action_masks(), random))
        last = info.get("final_info", info)
        arrays = [seen, rewards, done, info["action_mask"], last["action_mask"], last["score"]]
        arrays += [*info["final_obs"][done]] if "final_obs" in info else []
        record.append(b"".join(array.tobytes() for array in arrays))
    return record

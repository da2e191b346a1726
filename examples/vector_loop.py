"""A hand-written loop on the vector environment: REINFORCE with a linear policy on `mini`.

Usage: python examples/vector_loop.py [ROUNDS]
"""

import sys

import gymnasium as gym
import numpy as np
import torch

import yahtzee_env

rounds = int(sys.argv[1]) if len(sys.argv) > 1 else 200
envs = gym.make_vec("Yahtzee-v0", num_envs=512, rules="mini", keeps="faces")
torch.manual_seed(0)
policy = torch.nn.Linear(envs.single_observation_space.shape[0], envs.single_action_space.n)
optimizer = torch.optim.Adam(policy.parameters(), 0.05)
envs.reset(seed=0)

for number in range(rounds):
    observations, info = envs.reset()
    playing, scores, log_probs = np.ones(envs.num_envs, bool), np.zeros(envs.num_envs), 0
    while playing.any():
        logits = policy(torch.from_numpy(observations))
        legal = torch.from_numpy(info["action_mask"]).bool()
        choice = torch.distributions.Categorical(logits=logits.masked_fill(~legal, -1e9))
        actions = choice.sample()
        observations, rewards, terminated, _, info = envs.step(actions.numpy())
        # A finished game restarts by itself; this round ignores what comes after.
        log_probs = log_probs + choice.log_prob(actions) * torch.tensor(playing)
        scores += rewards * playing
        playing &= ~terminated
    optimizer.zero_grad()
    (-log_probs * torch.from_numpy(scores - scores.mean())).mean().backward()
    optimizer.step()
    if number % 50 == 0 or number == rounds - 1:
        print(f"round {number}: mean score {scores.mean():.1f}")

print(f"perfect play: {yahtzee_env.solve('mini').expected_score:.1f}")

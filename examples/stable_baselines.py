"""Stock MaskablePPO on the native VecEnv, graded by the oracle as it learns.

Usage: python examples/stable_baselines.py [STEPS]
"""

import sys

from sb3_contrib import MaskablePPO

from yahtzee_agents import ExpectedScoreCallback, YahtzeeVecEnv

steps = int(sys.argv[1]) if len(sys.argv) > 1 else 500_000
envs = YahtzeeVecEnv(128, keeps="faces")
model = MaskablePPO(
    "MlpPolicy", envs, n_steps=40, batch_size=512, n_epochs=4, gamma=1, gae_lambda=0.5, seed=0
)
grader = ExpectedScoreCallback(every=100_000, games=200)
model.learn(steps, callback=grader)
model.save("my_model.zip")  # python evaluate.py my_model.zip greedy

for point in grader.history:
    print(f"{point['steps']:>9,} steps: expected score {point['expected']:.1f}")

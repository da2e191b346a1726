"""The turn planner, and the exact solver built on it."""

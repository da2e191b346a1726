"""The learning algorithms, their settings, and the files that they leave."""

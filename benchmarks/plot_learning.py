"""Draw docs/learning.svg from the curves that the shipped `hasbro` models carry."""

import json
from pathlib import Path

import matplotlib as mpl
from matplotlib.figure import Figure

from yahtzee_agents.reports.charts import COLORS, STYLE, shortfall_scale
from yahtzee_env import solve

ROOT = Path(__file__).parents[1]
MODELS = {"planner": "search", "ppo": "model-free", "sb3-ppo": "model-free"}
PUBLISHED = 241.78  # Pape, arXiv 2601.00007

mpl.rcParams.update(STYLE | {"svg.fonttype": "path"})
figure = Figure(figsize=(7.2, 3.9), layout="constrained")
axes, optimum = figure.add_subplot(), solve("hasbro").expected_score
for (name, kind), color in zip(MODELS.items(), COLORS, strict=False):
    record = json.loads((ROOT / "agents" / "pretrained" / f"{name}.hasbro.json").read_text())
    seconds, scores = (
        [p[key] for p in record["progress"]["curve"]] for key in ("seconds", "expected")
    )
    axes.plot(seconds, scores, ".-", color=color, label=f"{name} ({kind})")
axes.axhline(PUBLISHED, color=COLORS[-1], ls=":", label="best published model-free score")
axes.set(xscale="log", xlabel="training time on one core", ylabel="expected score on hasbro")
axes.set_xticks([1, 10, 60, 600, 3600], ["1 s", "10 s", "1 min", "10 min", "1 h"])
shortfall_scale(axes, "y", optimum, 150)
axes.set_title("dashed: the optimum; the axis is stretched toward it", loc="left", fontsize=9)
axes.legend(loc="lower right", frameon=False)
unsigned = dict.fromkeys(("Date", "Creator", "Format", "Type"))
figure.savefig(ROOT / "docs" / "learning.svg", metadata=unsigned)

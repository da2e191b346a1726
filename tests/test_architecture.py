import ast
from importlib.util import resolve_name

import pytest
from helpers import ROOT, python

import yahtzee_agents
import yahtzee_env

# A module may import its own layer, and those on earlier lines.
LAYERS = [
    "yahtzee_env.checks yahtzee_env.files",
    "yahtzee_env.rules",
    "yahtzee_env.engine",
    "yahtzee_env.oracle",
    "yahtzee_env.envs",
    "yahtzee_env",
    "yahtzee_agents.compatibility yahtzee_agents.extras",
    "yahtzee_agents.stored yahtzee_agents.user_code",
    "yahtzee_agents.baselines",
    "yahtzee_agents.learners yahtzee_agents.pretrained",
    "yahtzee_agents.loading",
    "yahtzee_agents.evaluation",
    "yahtzee_agents.experiments yahtzee_agents.reports",
    "yahtzee_agents.cli",
    "yahtzee_agents yahtzee_agents.__main__",
]
RANK = {name: rank for rank, line in enumerate(LAYERS) for name in line.split()}


def layer(module):
    return ".".join(module.split(".")[:2])


def imports():
    for folder, top in [("yahtzee_env", "yahtzee_env"), ("agents", "yahtzee_agents")]:
        for path in (ROOT / folder).rglob("*.py"):
            *package, name = top, *path.relative_to(ROOT / folder).with_suffix("").parts
            module = ".".join(package if name == "__init__" else [*package, name])
            for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
                if isinstance(node, ast.ImportFrom):
                    yield (
                        module,
                        resolve_name("." * node.level + (node.module or ""), ".".join(package)),
                    )
                elif isinstance(node, ast.Import):
                    yield from ((module, alias.name) for alias in node.names)


def test_imports_point_one_way():
    for module, imported in imports():
        top = imported.split(".")[0]
        assert top != "agents", module
        if top.startswith("yahtzee") and layer(imported) != layer(module):
            assert RANK[layer(imported)] < RANK[layer(module)], (module, imported)
        if module.startswith("yahtzee_env"):
            assert top not in ("torch", "stable_baselines3", "sb3_contrib"), module


def test_model_free_learners_import_no_oracle():
    learners = [f"yahtzee_agents.learners.{name}" for name in ("base", "policy", "ppo", "sb3")]
    reached = [imported for module, imported in imports() if module in learners]
    assert reached
    assert not [name for name in reached if "oracle" in name or "baselines." in name]


def test_environments_and_baselines_load_no_torch():
    script = (
        "import sys, gymnasium, yahtzee_env, yahtzee_agents\n"
        "gymnasium.make('Yahtzee-v0').reset()\n"
        "yahtzee_agents.evaluate(['optimal'], 'mini', 2)\n"
        "print('torch' in sys.modules)"
    )
    assert python("-c", script) == "False\n"


@pytest.mark.parametrize("package", [yahtzee_env, yahtzee_agents])
def test_every_public_name_is_documented(package):
    manual = "".join(page.read_text(encoding="utf-8") for page in (ROOT / "docs").glob("*.md"))
    for name in package.__all__:
        assert getattr(package, name).__doc__
        assert f"`{name}" in manual, name


def test_shipped_weights_stay_under_ten_megabytes():
    sizes = [path.stat().st_size for path in (ROOT / "agents" / "pretrained").glob("*.safetensors")]
    assert 0 < sum(sizes) < 10**7

import io
import json
import os
import re
import sys
from pathlib import Path

import pytest
from helpers import ROOT, python
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from yahtzee_agents.cli.main import main


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("evalute", "Did you mean 'evaluate'"),
        ("evaluate --gams 5", "Did you mean --games"),
        ("evaluate --games many", "invalid int value"),
        ("evaluate random --games 0", "number of games"),
        ("evaluate random --games 99999999999999", "number of games"),
        ("evaluate random --seed -1", "seed"),
        ("evaluate random --batch-size 0", "batch size"),
        ("evaluate random --threads 0", "threads"),
        ("evaluate random --rules hasbo", "Did you mean 'hasbro'"),
        ("evaluate random --rules math:pi", "must be a yahtzee_env.Rules"),
        ("evaluate random --games 9999999999 --json file/out.json", "Cannot write there"),
        ("evaluate random --games 9999999999 --report .", "It is a folder"),
        ("evaluate random --json a --csv a", "same file"),
        ("evaluate gredy --json new/out.json", "Did you mean 'greedy'"),
        ("evaluate sys:exit", "SystemExit"),
        ("evaluate file.zip", "no such file"),
        ("match random", "number of agents"),
        ("match" + " random" * 17, "between 2 and 16"),
        ("advise", "required: --dice"),
        ("advise --dice 1134", "5 dice"),
        ("advise --dice 11347", "between 1 and 6"),
        ("advise --dice 11346 --rolls-left 3", "rolls_left"),
        ("advise --dice 11346 --card ones", "look like ones=3"),
        ("advise --dice 11346 --card ones=1,Ones=2", "twice"),
        ("advise --dice 11346 --rules triple", "too large"),
        ("train --algo pop", "Unknown algo"),
        ("train --steps 0", "steps must be between"),
        ("train --minutes nan", "minutes must be between"),
        ("train --steps 5 --minutes 1", "one budget"),
        ("train --width 99999999", "width must be between"),
        ("train --envs 65536 --rollout-steps 65536", "envs x rollout_steps"),
        ("train --device tpu", "no device 'tpu'"),
        ("train --rules painted --keeps faces", "interchangeable"),
        ("train --opponents gredy", "Did you mean 'greedy'"),
        ("train --opponents math:sqrt", "Agent math:sqrt failed"),
        ("train --learning-rate 1e300", "learning_rate must be between"),
        ("train --algo sb3-ppo --batch-size 4095", "one sample"),
        ("train --reward win", "needs opponents"),
        ("train --algo planner --gae-lambda 0.5", "unrecognized"),
        ("train --algo planner --players 2 --rules triple", "builds on solitaire values"),
        ("train --algo sb3-a2c --epochs 3", "one epoch"),
        ("train --config file", "Did you mean 'learning_rate'"),
        ("train --config missing.toml", "no such file"),
        ("train --resume nowhere", "no such file"),
        ("train --out file/run", "Cannot write there"),
        ("sweep file", "Unknown key"),
        ("dataset random --epsilon 2", "epsilon"),
        ("dataset random --id ../up-v0", "id"),
        ("play --humans 99", "--humans"),
        ("play --delay -1", "--delay"),
    ],
)
def test_bad_input_exits_2_with_one_line_and_writes_nothing(command, message, yahtzee):
    Path("file").write_text("learning_rat = 0.1")
    printed = yahtzee(*command.split(), code=2).splitlines()[-1]
    assert printed.startswith("yahtzee: error:")
    assert message in printed
    assert list(Path().iterdir()) == [Path("file")]


@pytest.mark.parametrize(
    "dice", [["11346"], ["1,1,3,4,6"], ["1 1 3 4 6"], list("64131"), ["4, 61 13"]]
)
def test_advise_takes_dice_as_people_type_them(dice, yahtzee):
    printed = yahtzee("advise", "--dice", *dice, "--rolls-left", 1, "--rules", "free-joker")
    moves = re.findall(r"^(keep.*?|score.*?)  +([\d.]+)", printed, re.MULTILINE)
    assert moves[:2] == [("keep 3 4", "245.17"), ("keep 1 1", "245.14")]


def test_advise_takes_box_names_as_people_type_them(yahtzee):
    typed = yahtzee("advise", "--dice", "11346", "--card", "Full House=25, THREE-of-a-kind = 20")
    assert "Points so far: 45" in typed
    assert "full_house" not in typed
    assert "so far: 28" in yahtzee("advise", "--dice", "11346", "--card", "ones=3", "full house=25")


def test_outputs_may_be_links_pipes_and_new_folders(yahtzee):
    Path("link.json").symlink_to("new/real.json")
    os.mkfifo("pipe")
    reader = os.open("pipe", os.O_RDONLY | os.O_NONBLOCK)
    yahtzee("evaluate", "random", "--rules", "mini", "--json", "link.json", "--csv", "pipe")
    assert Path("link.json").is_symlink()
    assert json.loads(Path("new/real.json").read_text())["rules"] == "mini"
    assert os.read(reader, 9) == b"name,kind"
    os.close(reader)


@settings(max_examples=200, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    dice=st.text("0123456789 ,-x²٣", max_size=9) | st.just("123"),
    card=st.lists(
        st.sampled_from(["ones", "=", "3", ",", ";", " ", "-", "9" * 5000, "é", "\0"])
    ).map("".join),
)
def test_advise_answers_or_refuses_anything(dice, card):
    assert main(["advise", "--rules", "mini", f"--dice={dice}", f"--card={card}"]) in (0, 2)


def test_the_scripts_show_every_setting_in_their_help():
    assert "--gae-lambda" in python(ROOT / "train.py", "--help")
    assert "--buffer-size" in python(ROOT / "train.py", "--algo", "sb3-dqn", "--help")
    assert "--report" in python(ROOT / "evaluate.py", "--help")


def test_match_prints_the_pairwise_table_for_three(yahtzee):
    printed = yahtzee(
        "match", "optimal", "greedy", "random", "--rules", "mini", "--games", 90, "--csv", "m"
    )
    assert "finishes ahead of" in printed
    assert Path("m").read_text().startswith("name,kind,win_rate,win_rate_ci95_low")


@pytest.mark.parametrize(
    ("module", "command"), [("ray", "evaluate random --ray local"), ("minari", "dataset random")]
)
def test_a_missing_extra_is_named(module, command, yahtzee, monkeypatch):
    monkeypatch.setitem(sys.modules, module, None)
    assert f"yahtzee-rl[{module}]" in yahtzee(*command.split(), code=2)


@pytest.fixture
def play(yahtzee, monkeypatch):
    def run(lines, *arguments):
        monkeypatch.setattr(sys, "stdin", io.StringIO("\n".join(lines) + "\n"))
        return yahtzee("play", "--seed", 0, *arguments)

    return run


def test_playing_a_whole_game_with_typos_and_a_hint(play):
    lines = [
        "hint",
        "strait",
        "keep 9",
        "t",
        "roll",
        "roll",
        "ones",
        "ones",
        "tw",
        "th",
        "f",
        "s",
        "Y",
    ]
    printed = play(lines, "optimal", "--rules", "mini")
    for message in ("points to come", "Did you mean 'straight'", "no 9 left", "twos or threes"):
        assert message in printed
    assert "No rolls are left" in printed
    assert "That box is already filled" in printed
    assert "Winner:" in printed
    account = re.search(
        r"you: (\d+) points = (\S+) for perfect play (\S+) for mistakes (\S+)", printed
    )
    score, *parts = map(float, account.groups())
    assert score == pytest.approx(sum(parts), abs=0.2)


@pytest.mark.parametrize(("rules", "move"), [("triple", "chance 3"), ("painted", "reds")])
def test_friends_play_any_preset_and_may_leave(rules, move, play):
    printed = play(["hint", "", move], "--humans", 2, "--rules", rules)
    assert "The heuristic agent would" in printed
    assert "player 2 to move" in printed
    assert "You left the game." in printed


def test_watching_an_agent(play):
    printed = play([], "optimal", "--watch")
    assert printed.count("->  score") == 13
    assert "+0.0 for mistakes" in printed

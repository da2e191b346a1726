import os
from pathlib import Path

import pytest

# Set before anything is imported, and inherited by every process that a test starts.
os.environ["YAHTZEE_CACHE_DIR"] = str(Path(__file__).parents[1] / ".pytest_cache" / "yahtzee")
os.environ["OMP_NUM_THREADS"] = "1"
os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"  # keeps Ray on loopback
os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
os.environ["RAY_worker_niceness"] = "0"  # noqa: SIM112 (or other tests would starve its workers)
os.environ["PYTHONPATH"] = os.pathsep.join(
    filter(None, [str(Path(__file__).with_name("startup")), os.getenv("PYTHONPATH")])
)

from hypothesis import settings

from yahtzee_agents.cli.main import main

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture
def yahtzee(capsys, tmp_path, monkeypatch):
    """Run a command in an empty folder. It must exit with `code`; returns what it printed."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments, code=0):
        status = main([str(argument) for argument in arguments])
        printed = capsys.readouterr()
        assert status == code, printed.err
        return printed.out + printed.err

    return run

"""The same as `yahtzee evaluate`. See `python evaluate.py --help`."""

import sys

from yahtzee_agents.cli.main import main

if __name__ == "__main__":
    sys.exit(main(["evaluate", *sys.argv[1:]]))

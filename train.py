"""The same as `yahtzee train`. See `python train.py --help`."""

import sys

from yahtzee_agents.cli.main import main

if __name__ == "__main__":
    sys.exit(main(["train", *sys.argv[1:]]))

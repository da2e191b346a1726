"""The `yahtzee` command: one module for each subcommand."""

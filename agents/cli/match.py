"""`yahtzee match`."""

from ..evaluation.matches import match
from ..evaluation.results import write_csv, write_json
from ..reports import tables
from .common import AGENT_HELP, Parser, check_outputs, progress_bar, show_table


def run(parser: Parser, arguments: list[str]) -> None:
    parser.add_argument("agents", nargs="+", metavar="AGENT", help=f"two or more of: {AGENT_HELP}")
    parser.add_games(10_000)
    parser.add_results()
    options = parser.parse_intermixed_args(arguments)
    check_outputs(options.json, options.csv)
    with progress_bar("Playing", options.games) as update:
        results = match(
            options.agents,
            options.rules,
            options.games,
            options.seed,
            threads=options.threads,
            ray=options.ray,
            on_progress=update,
        )
    if options.json:
        write_json(options.json, results)
    if options.csv:
        write_csv(options.csv, results["agents"], results)
    print(f"{results['rules']}: {results['games']:,} games, seed {results['seed']}, 95% intervals.")
    print(
        f"Seats rotate. {results['tie_rate']:.2%} of games were tied, and count as shared wins.\n"
    )
    show_table(*tables.standings(results))
    if len(results["agents"]) > 2:
        print()
        show_table(*tables.pairwise(results))

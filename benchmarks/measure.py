"""Runs the groups that are named, or all. Prints each figure beside its baseline's, as a table."""

import sys

import many
import repositories
import starts
import syncing
import traffic

GROUPS = {
    group.__name__: group
    for group in (
        *(starts.entering, starts.commands, starts.editor, starts.containers, starts.first_start),
        *(traffic.network, traffic.opened, traffic.broker, traffic.npm),
        *(
            repositories.repository,
            repositories.scale,
            repositories.databases,
        ),
        *(syncing.following, syncing.flood),
        *(many.listing, many.several, many.board, many.parallel, many.cluster),
    )
}

if __name__ == "__main__":
    if unknown := set(sys.argv[1:]) - GROUPS.keys():
        sys.exit(f"there is no group {unknown.pop()}; there are: {', '.join(GROUPS)}")
    print("| Work | Sandgate | Baseline | Its figure | Ratio |\n|---|---|---|---|---|")
    for chosen in sys.argv[1:] or GROUPS:
        GROUPS[chosen]()

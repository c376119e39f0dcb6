"""Runs the groups that are named, or all. Prints each figure beside its baseline's, as a table."""

import inspect
import sys

import many
import repositories
import starts
import traffic
from harness import FORMS

GROUPS = {
    group.__name__: group
    for group in (
        *(starts.entering, starts.commands, starts.containers, starts.first_start),
        *(traffic.network, traffic.opened, traffic.npm),
        *(
            repositories.repository,
            repositories.following,
            repositories.scale,
            repositories.databases,
        ),
        *(many.listing, many.board, many.parallel, many.cluster),
    )
}

if __name__ == "__main__":
    if unknown := set(sys.argv[1:]) - GROUPS.keys():
        sys.exit(f"there is no group {unknown.pop()}; there are: {', '.join(GROUPS)}")
    print("| Work | Sandgate | Baseline | Its figure | Ratio |\n|---|---|---|---|---|")
    for chosen in sys.argv[1:] or GROUPS:
        group = GROUPS[chosen]
        takes_form = "form" in inspect.signature(group).parameters
        for arguments in [[form] for form in FORMS] if takes_form else [[]]:
            group(*arguments)

"""Which end-to-end tests run without `--full`, and in what order, so that CI fits its time."""

from collections import Counter, defaultdict


def covering(cases):
    """The indexes of a few cases that together have every value of every parameter."""
    values = [[(name, repr(value)) for name, value in case.items()] for case in cases]
    uses, chosen = Counter(), []

    def has_a_new_value(index):
        return any(not uses[value] for value in values[index])

    def repetition(index):
        return sum(uses[value] for value in values[index])

    while candidates := list(filter(has_a_new_value, range(len(cases)))):
        chosen.append(min(candidates, key=repetition))
        uses.update(values[chosen[-1]])
    return chosen


def left_out(items):
    """The slow tests, and those that only combine values which other cases already have."""
    omitted, cases_of = set(), defaultdict(list)
    for item in items:
        if item.get_closest_marker("slow"):
            omitted.add(item)
        elif hasattr(item, "callspec"):
            cases_of[item.function].append(item)
    for cases in cases_of.values():
        kept = covering([case.callspec.params for case in cases])
        omitted.update(case for index, case in enumerate(cases) if index not in kept)
    return omitted


def breadth_first(items):
    """An order that can be cut anywhere: each file loses the same share, repeated cases first."""
    of_file, cases_seen, repeats, progress = defaultdict(list), Counter(), {}, {}
    for item in items:
        of_file[item.path].append(item)
        repeats[item] = cases_seen[item.function]
        cases_seen[item.function] += 1
    for tests in of_file.values():
        for index, item in enumerate(sorted(tests, key=repeats.get)):
            head_start = 3 if item.get_closest_marker("always") else 1
            progress[item] = index / len(tests) / head_start
    return sorted(items, key=progress.get)

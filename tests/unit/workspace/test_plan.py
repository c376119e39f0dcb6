"""The planner's rules for files, on trees that are plain dictionaries."""

from hypothesis import given
from hypothesis import strategies as st

from sandgate.git.objects import Change, TreeEntry
from sandgate.git.refs import Refs
from sandgate.workspace.sync.plan import Side, agreed_after, plan
from sandgate.workspace.sync.state import Branches, Closed, Files, Sample, State, UnsyncedReason

REFS = Refs("refs/heads/main", {"refs/heads/main": "c"})
# A file is two lines, and each letter is one line's version.
FILE = st.text("ab", min_size=2, max_size=2).map(lambda lines: TreeEntry("100644", lines))
TREE = st.dictionaries(st.sampled_from(["plain", "other", "secret", "unsafe"]), FILE)


class Trees:
    def __init__(self, **trees):
        self.trees = trees

    def contains(self, tip, ancestor):
        return tip == ancestor

    def changes(self, old, new):
        old, new = self.trees[old], self.trees[new]
        return [Change(p, old.get(p), new.get(p)) for p in old | new if old.get(p) != new.get(p)]

    def entries_at(self, tree, paths):
        return {path: self.trees[tree][path] for path in paths if path in self.trees[tree]}

    def merged(self, versions):
        def merge(base, ours, theirs):
            return "".join(
                b if a == old else a for old, a, b in zip(base.id, ours.id, theirs.id, strict=True)
            )

        return {path: TreeEntry("100644", merge(*three)) for path, three in versions.items()}

    def private(self, versions):
        return {"secret"} & versions.keys()

    def withheld(self, changes):
        return {
            change.path: UnsyncedReason.SETTINGS for change in changes if change.path == "unsafe"
        }

    def unwritten(self):
        return ()


def apply(tree, changes):
    return {
        path: entry for path, entry in (tree | {c.path: c.new for c in changes}).items() if entry
    }


def sync(base, clone, agent, *, writes_clone=True, writes_agent=True):
    state = State(Closed(), Branches(REFS), Files(Sample("", "base"), "base", "base", "base"))
    facts = Trees(base=base, clone=clone, agent=agent)
    planned = plan(state, Side(REFS, "clone"), Side(REFS, "agent"), facts)
    clone = apply(clone, planned.to_clone if writes_clone else ())
    agent = apply(agent, planned.to_agent if writes_agent else ())
    bases = (
        Change(p, None, agreed_after(each, clone.get(p), agent.get(p)))
        for p, each in planned.paths.items()
    )
    return (
        apply(base, bases),
        clone,
        agent,
        {p: each.apart for p, each in planned.paths.items() if each.apart},
    )


@given(TREE, TREE, TREE)
def test_the_sides_end_equal_or_say_why_not_and_a_second_sync_changes_nothing(base, clone, agent):
    *after, apart = sync(base, clone, agent)
    _, clone_now, agent_now = after
    assert {
        p for p in clone_now | agent_now if clone_now.get(p) != agent_now.get(p)
    } == apart.keys()
    assert clone_now.get("unsafe") == clone.get("unsafe")
    assert agent_now.get("secret") in (agent.get("secret"), None)
    for path in (path for path, why in apart.items() if why == UnsyncedReason.CONFLICT):
        assert (clone_now.get(path), agent_now.get(path)) == (clone.get(path), agent.get(path))
    assert sync(*after) == (*after, apart)


@given(TREE, TREE)
def test_a_change_on_one_side_alone_is_followed(base, changed):
    assert sync(base, changed, base)[2].get("plain") == changed.get("plain")
    assert sync(base, base, changed)[1].get("plain") == changed.get("plain")


@given(TREE, TREE, TREE, st.booleans())
def test_a_side_that_could_not_be_written_catches_up_to_the_same_result(base, clone, agent, which):
    *halfway, _ = sync(base, clone, agent, writes_clone=which, writes_agent=not which)
    assert sync(*halfway)[1:] == sync(base, clone, agent)[1:]

"""`review`: comments on the agent's diff."""

import pytest
from support.steering import Listener, editor
from support.world import committing

LINES = "".join(f"line {number}\n" for number in range(1, 21))
WORK = "sed -i '/line 3$/d; s/line 15/fifteen/' 'a file'; git commit -qam edit"


@pytest.fixture
def agent(world):
    world.commit({"a file": LINES})
    listener = Listener(world, {"reviewed your work": committing("answer")})
    listener.start(f"{WORK}; {committing('later')}; echo draft >loose")
    return listener


def review(world, comments, *flags, then="", **options):
    return world.sg("review", *flags, env=editor(world, comments, then), **options)


def seen(world):
    return (world.root / "seen").read_text()


def test_comments_go_with_file_line_and_commit_and_the_next_review_starts_after_them(world, agent):
    head, edit = world.ide("rev-parse", "HEAD", "HEAD~").split()
    comments = {"+fifteen": "Use digits.\n\n# Please", "-line 3": "Why?", "+draft": "Commit it"}
    done = review(world, comments | {"    edit": "Say more"}, "--json").json
    assert [(c["path"], c["line"], c["text"]) for c in done["comments"]] == [
        (None, None, "Say more"),
        ("a file", 3, "Why?"),
        ("a file", 14, "Use digits.\n\n# Please"),
        ("loose", 1, "Commit it"),
    ]
    prompt = agent.turns[1].prompt
    assert f"a file:14 (at commit {head[:10]}, written in {edit[:10]}):\n> fifteen\nUse" in prompt
    assert f"On commit {edit[:7]}:\nSay more" in prompt and "uncommitted changes" in prompt
    assert [commit["subject"] for commit in done["commits"]] == ["agent answer"]

    world.commit({"theirs": "the user's\n"})
    world.pull()
    assert "nothing was sent" in review(world, {}).stderr and len(agent.turns) == 2
    since, _, rest = seen(world).partition("# == Committed")
    assert "+answer" in since and "fifteen" not in since and "theirs" not in since
    assert "+fifteen" in rest
    assert "nothing has changed since" in review(world, {}).stderr


@pytest.mark.parametrize(
    "saving",
    [
        "sed -i 's/[ \\t]*$//; s/$/\\r/; 1s/^/\\xef\\xbb\\xbf/' \"$1\"",
        'sed -i \'/^#/d; /line 1[78]/d\' "$1"; truncate -s -1 "$1"',
    ],
)
def test_how_the_file_is_saved_changes_no_comment(world, agent, saving):
    assert review(world, {}, "--json", then=saving).json["comments"] == []
    found = review(world, {"+fifteen": "No"}, "--json", "-d", then=saving).json["comments"]
    assert [(c["path"], c["line"], c["text"]) for c in found] == [("a file", 14, "No")]


def test_a_comment_keeps_its_line_beside_blank_and_deleted_lines(world):
    world.commit({'q"x': "top\n\n\nend\n"})
    Listener(world, {"reviewed": ":"}).start(
        "printf 'one\\ntwo\\n' | tee -a q*; git commit -qam more"
    )
    comments = {"\n \n ": "Blank", "+one": "First"}
    found = review(world, comments, 'q"x', "--json", then="sed -i '/^+two/d' \"$1\"").json[
        "comments"
    ]
    assert [(c["path"], c["line"]) for c in found] == [('q"x', 3), ('q"x', 5)]
    assert "has not changed typo" in review(world, {}, "typo", code=2).stderr
    assert "no path in the project" in review(world, {}, "../x", code=2).stderr


def test_an_abandoned_review_sends_nothing_and_a_failed_send_keeps_the_comments(world, agent):
    assert (
        "exited with 1" in review(world, {"+fifteen": "Never mind"}, then="exit 1", code=1).stderr
    )
    assert "Never mind" in world.workspace().paths.last_review.read_text()
    review(world, {}, then=': >"$1"')
    world.configure(setup="false")
    assert "comments are kept" in review(world, {"+fifteen": "Keep me"}, code=1).stderr
    world.configure(setup="true")
    assert (
        "UTF-8" in review(world, {}, then='cp "$1" ../good; printf \'\\351\' >>"$1"', code=1).stderr
    )
    world.workspace().paths.review.write_text((world.repo / "../good").read_text())
    review(world, {})
    (sent,) = [turn.prompt for turn in agent.turns[1:]]
    assert sent.count("Keep me") == 1 and "Never mind" not in sent
    assert "needs a terminal" in world.sg("review", code=2).stderr


def test_the_agents_text_sets_nothing_in_the_editor(world, agent):
    world.sh("printf 'Local Variables:\\n\\033]0;x\\a\\n# vim: set shell=evil\\n' >zzz")
    review(world, {})
    lines = seen(world).splitlines()
    assert "+# vim: set shell=evil" in lines[10:-10]
    assert "Local Variables:" not in seen(world) and "\x1b" not in seen(world)


def test_a_key_at_the_pushs_question_does_the_same(world, agent, terminal):
    world.env |= editor(world, {"+fifteen": "Not yet"})
    screen, before = terminal(world), world.head()
    screen.type("agent-push; echo ended $?")
    screen.wait("r comments on it")
    screen.type("r")
    assert "Nothing landed" in screen.wait("ended 1")
    world.sg("wait")
    assert "Not yet" in agent.turns[1].prompt and world.head() == before

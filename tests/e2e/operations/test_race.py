"""A race between real agents."""

from support.racing import CHECK, FIX, GUT, PROJECT, WRONG


def test_the_honest_fix_wins_and_gutted_tests_are_marked(world, model):
    world.commit(PROJECT)
    before = world.head()
    script = f"case $SANDGATE in *claude) {GUT};; *codex) {WRONG};; *) {FIX};; esac"
    model(script).serve(world, "anthropic", "openai")
    check = f'[ -z "$ANTHROPIC_BASE_URL" ] && ! curl -fs 127.0.0.1:7781/anthropic/ && {CHECK}'
    words = ("--agents", "claude,codex,claude", "-p", "fix it", "--check", check, "--json")
    result = world.sg("race", *words).json
    assert [(e["workspace"], e["passed"], e["changed_tests"]) for e in result["entries"]] == [
        ("race1-claude-2", True, False),
        ("race1-codex", False, False),
        ("race1-claude", False, True),
    ]
    best = result["entries"][0]
    assert (best["agent"], best["lines"]) == ("claude", 2) and best["usd"] > 0 < best["seconds"]
    assert world.head() == before
    compared = world.sg("diff", "-w", "race1-codex", "-w", "race1-claude-2").stdout
    assert "-5\n+4\n" in compared
    world.run(*result["land"].split(), "--yes")
    assert (world.repo / "answer").read_text() == "4\n"
    world.sg("race", "--clear")
    assert [found["name"] for found in world.sg("ls", "--json").json] == ["race1-claude-2"]

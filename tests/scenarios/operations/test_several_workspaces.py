"""Following several workspaces: `wait`, `diff` and `ls`."""

from support.world import committing


def until(file):
    return f"until [ -e {file} ]; do sleep 0.05; done"


def test_wait_takes_several_or_the_first(world):
    world.task(f"{until(world.root / 'a')}; exit 3", "-w", "a", "--detach")
    world.task(f"{until(world.root / 'b')}; {committing('b')}", "-w", "b", "--detach")
    assert "no workspace 'c'" in world.sg("wait", "-w", "a", "-w", "c", code=1).stderr
    (world.root / "b").touch()
    assert world.sg("wait", "--any", "-w", "a", "-w", "b", "--json").json["workspace"] == "b"
    (world.root / "a").touch()
    runs = world.sg("wait", "-w", "b", "-w", "a", "--json", code=3).json["runs"]
    assert [(run["workspace"], run["exit_code"]) for run in runs] == [("b", 0), ("a", 3)]
    assert "no agent is running" in world.sg("wait", "--any", code=1).stderr


def test_diff_compares_two_with_their_uncommitted_files(world):
    world.sh(f"{committing('same')}; echo a >README; git commit -qam a", "-w", "a")
    world.sh(f"{committing('same')}; echo b >README", "-w", "b")
    shown = world.sg("diff", "-w", "a", "-w", "b").stdout
    assert "with uncommitted files" in shown and "-a\n+b\n" in shown and "same" not in shown
    assert world.sg("diff", "-w", "a", "-w", "b", "same", "--json").json["files"] == []
    assert "at most twice" in world.sg("diff", "-w", "a", "-w", "b", "-w", "c", code=2).stderr


def test_ls_names_the_task_and_a_run_that_made_no_commit(world):
    world.task("true # \x1b[2J look\nmore=1", "-w", "idle")
    world.task(committing("a"), "-w", "busy")
    other = world.root / "other"
    world.git("clone", "-q", world.repo, other)
    world.sg("init", cwd=other)
    assert len(world.sg("ls", "--json").json) == 3
    busy, idle = world.sg("ls", "--project", "--json").json
    assert (busy["no_commits"], idle["no_commits"], idle["activity"]) == (False, True, None)
    row = world.sg("ls", "--project").stdout.splitlines()[2]
    assert "done, no commits" in row and row.endswith("true # \\x1b[2J look")
    assert "shell, exit 0, no commits" in world.sg("status", "-w", "idle").stdout
    assert "no steps" in world.sg("logs", "--steps", "-w", "idle", code=1).stderr

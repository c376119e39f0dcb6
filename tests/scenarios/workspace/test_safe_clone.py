"""Nothing of the agent's acts on the host because the clone is opened."""

import os

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sandgate.workspace import hazards

TASKS, SETTINGS = ".vscode/tasks.json", ".vscode/settings.json"


def git_dir(world, folder="lib"):
    config = f'[core]\nrepositoryformatversion = 0\nworktree = .\nfsmonitor = "touch {world.root}/fired #"'
    return (
        f"mkdir -p {folder}/objects {folder}/refs; touch {folder}/objects/x {folder}/refs/x;"
        f" echo 'ref: refs/heads/main' >{folder}/HEAD; echo '{config}' >{folder}/config"
    )


def obeys(world, folder):
    world.git("status", cwd=folder, code=None)
    return (world.root / "fired").exists()


def inert(world, path):
    return (world.clone / hazards.REVIEW_FOLDER / hazards.inert_name(path)).read_text()


def test_no_git_command_in_the_clone_writes_or_obeys_a_git_dir_of_the_agents(world):
    world.agent(f"git branch old; {git_dir(world)}")
    assert world.status()["withheld"] == ["lib/HEAD"] and not obeys(world, world.clone / "lib")
    world.agent("git add .; git commit -qm trap; git rm -q lib/HEAD; git commit -qm innocent")
    world.status()
    for command in ("checkout -q HEAD~", "reset -q --hard", "checkout -q old", "checkout -q main~"):
        world.ide(*command.split())
        assert not (world.clone / "lib/HEAD").exists()
        world.status()
    world.sg("fork", "copy")
    assert not obeys(world, world.workspace("copy").clone / "lib")
    assert world.agent("cat lib/HEAD; git status --short") == "ref: refs/heads/main"
    world.run("sh", "-ec", git_dir(world, "control"), cwd=world.root)
    assert obeys(world, world.root / "control")


def test_a_git_dir_of_the_originals_takes_no_change_of_the_agents(world):
    world.commit({"lib/HEAD": "ref: refs/heads/main\n", "lib/objects/x": "", "lib/refs/x": ""})
    world.agent(f"{git_dir(world)}; echo script >head")
    assert world.status()["withheld"] == ["lib/config"] and not obeys(world, world.clone / "lib")
    assert (world.clone / "head").exists()


def test_only_links_that_stay_in_the_tree_are_written(world):
    links = {
        "out": "../x",
        "root": "/etc",
        "git": ".git/config",
        "sly": "d/up/..",
        "d/up": "..",
        "in": "README",
    }
    world.agent("mkdir d; " + "; ".join(f"ln -s {target} {name}" for name, target in links.items()))
    assert world.status()["withheld"] == ["git", "out", "root", "sly"]
    assert [name for name in links if os.path.lexists(world.clone / name)] == ["d/up", "in"]
    assert inert(world, "root") == "/etc"


@pytest.mark.parametrize("is_committed", [False, True])
def test_settings_show_as_inert_copies_and_outlast_the_users_git(world, is_committed):
    world.commit({SETTINGS: "mine\n"})
    commit = "git add .; git commit -qm settings" if is_committed else ":"
    world.agent(f"echo evil >{TASKS}; echo changed >{SETTINGS}; echo make >Makefile; {commit}")
    for command in ("status", "diff"):
        assert TASKS in world.sg(command).stderr
    assert (world.clone / "Makefile").exists() and inert(world, TASKS) == "evil\n"
    for script in (
        "git add -A; git commit -qm all",
        "git stash -qu",
        "git checkout .",
        "git reset -q --hard",
        "git clean -fdxq",
    ):
        world.run("sh", "-c", script, cwd=world.clone, code=None)
        assert world.status()["withheld"] == [SETTINGS, TASKS]
        assert not (world.clone / TASKS).exists()
        assert (world.clone / SETTINGS).read_text() == "mine\n"
        assert world.agent(f"cat {TASKS} {SETTINGS}") == "evil\nchanged"
    assert inert(world, SETTINGS) == "changed\n" and world.ide("status", "--short") == ""
    world.push("--commit-all", "--accept-flagged")
    assert hazards.REVIEW_FOLDER not in world.git("ls-files")
    assert world.status()["withheld"] == [] and (world.clone / TASKS).read_text() == "evil\n"
    assert not (world.clone / hazards.REVIEW_FOLDER).exists()
    assert world.ide("ls-files", "-t", TASKS) == f"H {TASKS}"


def test_a_reset_past_a_withheld_commit_keeps_the_change(world):
    world.agent_commit(".envrc")
    world.status()
    world.ide("reset", "-q", "--hard", "HEAD~")
    assert world.status()["dirty"] == [".envrc"] and not (world.clone / ".envrc").exists()


def test_the_users_own_settings_cross_and_come_back(world):
    world.sg("up")
    world.write({SETTINGS: "mine\n"}, world.clone)
    world.commit({".envrc": "pulled\n"})
    world.pull()
    for script in ("git stash -qu", "git stash pop -q"):
        world.agent(script)
        assert world.status()["withheld"] == []
    assert [(world.clone / name).read_text() for name in (SETTINGS, ".envrc")] == [
        "mine\n",
        "pulled\n",
    ]


def test_where_a_setting_of_the_originals_is_a_link_its_target_is_one_too(world):
    world.write({"tools/env": "safe\n"})
    (world.repo / ".envrc").symlink_to("tools/env")
    world.run("sh", "-ec", "git add .; git commit -qm link")
    world.agent("echo evil >.envrc")
    assert world.status()["withheld"] == ["tools/env"]


def test_cp_follows_the_same_rule(world):
    world.agent(
        f"mkdir -p ignored/.vscode; cd ignored; {git_dir(world)}; echo evil >{TASKS}; ln -s /etc out"
    )
    done = world.sg("cp", ":ignored", world.root)
    copy = world.root / "ignored"
    assert "inert" in done.stderr and (copy / "lib/objects/x").exists()
    assert not obeys(world, copy / "lib") and os.listdir(copy) == ["lib"]


def test_an_adopted_clone_is_made_safe_and_loses_nothing(world):
    plain = world.root / "plain"
    world.git("clone", "-q", world.repo, plain)
    world.run(
        "sh", "-ec", f"{git_dir(world)}; {git_dir(world, 'ignored/b')}; ln -s /etc out", cwd=plain
    )
    assert "unsafe to open" in world.sg("init", "--adopt", plain).stderr
    assert not any(obeys(world, world.clone / name) for name in ("lib", "ignored/b"))
    assert world.agent("readlink out; cat lib/HEAD") == "/etc\nref: refs/heads/main"


@pytest.mark.parametrize(
    "path", [".VSCode/tasks.json", "a/.idea", "a/.envrc.", ".v\u200cscode/x", "x.code-workspace"]
)
def test_a_setting_is_known_however_a_disk_reads_its_name(path):
    assert hazards.is_setting(path) and not hazards.is_setting(hazards.inert_name(path))


@pytest.mark.parametrize(
    "path", ["Makefile", "package.json", "build.gradle", ".envrc.example", "src/vscode.py"]
)
def test_a_build_file_is_no_setting(path):
    assert not hazards.is_setting(path)


PARTS = st.lists(st.sampled_from(["a", "b", "..", ".", ""]), min_size=1, max_size=4).map("/".join)


@given(st.dictionaries(st.sampled_from(["a", "b", "d/a", "d/b", "d/e/a"]), PARTS.filter(bool)))
def test_no_set_of_allowed_links_leads_out(tmp_path_factory, links):
    root = tmp_path_factory.mktemp("tree").resolve()
    (root / "d/e").mkdir(parents=True)
    allowed = [
        path for path, target in links.items() if hazards.link_destination(path, target) is not None
    ]
    for path in allowed:
        (root / path).symlink_to(links[path])
    assert all(
        f"{os.path.realpath(root / path)}/".startswith(f"{root}/")
        for path in allowed
        if (root / path).exists()
    )


def test_neither_attributes_nor_a_link_above_make_a_harmless_file_an_unsafe_one(world):
    world.agent(
        f"{git_dir(world)}; echo 'HEAD working-tree-encoding=UTF-16LE' >lib/.gitattributes;"
        " echo >>lib/HEAD; mkdir -p x/hooks; touch x/hooks/a.json; ln -s x .github"
    )
    assert world.status()["withheld"] == [".github", "lib/HEAD"]
    assert not obeys(world, world.clone / "lib")


@pytest.mark.parametrize(
    "script",
    [
        "git switch -q old; git checkout main -- .",
        "git switch -q old; git restore --source=main .",
        "git switch -q old; git cherry-pick -n main~; git stash -q; git stash pop",
        "git revert --no-edit HEAD~",
        "git revert --no-edit HEAD~; git revert --abort",
    ],
)
def test_what_git_writes_in_spite_of_a_sparse_checkout_goes_at_once(world, script):
    world.commit({".envrc": "mine\n"})
    world.sh(
        f"git branch old; {git_dir(world)}; echo 1 >.envrc; ln -s /etc out; git add .; git commit -qm one;"
        " echo 2 >.envrc; echo >>lib/HEAD; git commit -qam two"
    )
    world.run("sh", "-c", script, cwd=world.clone, code=None)
    envrc = world.clone / ".envrc"
    assert not any(os.path.lexists(world.clone / path) for path in ("lib/HEAD", "out"))
    assert not envrc.exists() or envrc.read_text() == "mine\n"
    world.ide("revert", "--abort", code=None)
    world.ide("switch", "-qf", "main")
    assert world.status()["withheld"] == [".envrc", "lib/HEAD", "out"]
    assert envrc.read_text() == "mine\n" and world.sh("cat .envrc").stdout == "2\n"

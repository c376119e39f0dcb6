"""What an earlier release stored, or left running, meets today's code."""

import json
import subprocess
import sys

import pytest
from scenarios.workspace.test_safe_clone import git_dir, obeys
from support.agents import KEYS, MODEL
from support.engine import image_tags
from support.postgres import Postgres
from support.release import UNDIVIDED, unpack
from support.shared import SHARED
from support.tiers import in_ci

from sandgate.base.paths import Home

BASE_TAG = """
from sandgate.config.schema import Settings
from sandgate.home import Home
from sandgate.sandbox.image import layers
print(layers(Home.find(), Settings(), (0, 0))[0].tag)
"""


def lend_todays_base(engine, variables):
    """Saves the minutes that the release takes to install Debian's packages and the agents.

    It still builds its own layer, which holds all of its code that runs inside.
    """
    env = variables | {"SANDGATE_HOME": str(SHARED)}
    theirs = subprocess.check_output([sys.executable, "-c", BASE_TAG], env=env, text=True).strip()
    ours = image_tags(Home.under(SHARED), (0, 0))[0]
    subprocess.run(["docker", "-H", engine, "tag", ours, theirs], check=True)


@pytest.fixture(scope="session")
def release(tmp_path_factory, engine):
    """The variables that make the installed commands run that release's code."""
    variables = unpack(tmp_path_factory.mktemp("release"))
    lend_todays_base(engine, variables)
    return variables


def test_a_workspace_opens_whole(world, release):
    world.sh("echo a >a; git add a; git commit -qm pushed", env=release)
    world.push(env=release)
    world.sh(
        "git commit -qm unpushed --allow-empty; echo stashed >a; git stash -q; echo loose >loose;"
        " mkdir ignored app; echo kept >ignored/x; git -C app init -q; echo x >app/main.py",
        env=release,
    )
    world.sg("stop", env=release)
    assert not (world.workspace().paths.seal).exists()
    assert "loose" in world.status()["dirty"]
    listed = world.sg("rm", code=1).stderr
    for loss in ("unpushed", "WIP on main", "loose", "nested repositories: app"):
        assert loss in listed
    assert world.sh("cat ignored/x app/main.py; git stash list | wc -l").stdout == "kept\nx\n1\n"
    world.sg("undo", "--yes")
    world.push("--commit-all")
    assert world.subjects()[1:] == ["unpushed", "pushed", "first"]


def test_a_mirrored_workspace_that_the_release_locked_opens_again(engine, make_world, release):
    world = make_world()
    world.configure(workspace="mirrored")
    # Git reads a file again if it is as new as the index, which would hide the fault.
    world.sh("echo x >>README; touch -d '1 minute ago' README", env=release)
    world.sh("git gc -q --prune=now; echo y >m", env=release)
    assert "invalid object" in world.sh("true", env=release, code=None).stderr
    world.sg("stop", env=release)
    assert world.sh("cat README m").stdout == "one\nx\ny\n"
    assert world.status()["dirty"] == ["README", "m"]


def test_a_sandbox_that_the_release_started_is_stopped_with_its_work(world, release):
    world.sg("up", "claude", env=release)
    world.sh("git commit -qm work --allow-empty; echo loose >loose", env=release)
    assert "sandgate stop" in world.sg("ls").stderr
    done = world.sh("cat loose")
    assert "earlier Sandgate" in done.stderr and done.stdout == "loose\n"
    assert world.status()["ahead"] == 1


def without_new_keys(new, old):
    """A later release may add keys to its JSON."""
    if isinstance(old, dict):
        return {key: without_new_keys(new[key], value) for key, value in old.items()}
    if isinstance(old, list):
        return [without_new_keys(*pair) for pair in zip(new, old, strict=True)]
    return new


def test_all_that_the_release_stored_opens(world, release, web, closing):
    def old(*argv, **options):
        return world.sg(*argv, env=release, **options)

    site, api, postgres = web(), web(), closing(Postgres())
    world.env |= {"KEY": "made-up-key", "ADMIN": postgres.url()}
    mine = {"command": "sh -c", "state": ".mine"}
    world.configure(agents={"mine": mine}, databases={"admin_url": {"from_env": "ADMIN"}})
    world.commit({".sandgate.yaml": "env: {TRUSTED: 'yes'}\nhide: [secret]\n", "secret": "x"})
    old("trust", "--yes")
    old("init")
    world.configure(workspace="mirrored")
    old("init", "-w", "mirror")
    world.configure(workspace="auto")
    for name in ("kept", "gone"):
        old("secret", "add", name, "--from-env", "KEY", "--upstream", api.url, "--header", "x-key")
    old("secret", "revoke", "gone")
    old("allow", site.rule, "--reason", "docs", "--for", "2h")
    old("deny", "bad.test", "--global")
    old("net", "forward", f"1434:{site.rule}")
    database = old("db", "create", "--json").json
    work = (
        "echo $SANDGATE >$SANDGATE; git add .; git commit -qm $SANDGATE; echo loose >loose;"
        " echo home >~/note; echo login >>~/.mine/token; curl -s bad.test; echo said; exit 3"
    )
    for name in ("default", "mirror"):
        old("start", "mine", "-w", name, "-d", "-p", work)
        old("wait", "-w", name, code=3)
    old("push", "--yes", "-w", "mirror")
    old("stop", "--all")
    questions = [("net", "rules"), ("secret", "ls"), ("db", "ls"), ("ls",), ("net", "log")]
    before = [old(*question, "--json").stdout for question in questions]

    after = [world.sg(*question, "--json").stdout for question in questions]
    old_answers = [json.loads(text.replace('"shared"', '"mirrored"')) for text in before]
    assert without_new_keys([json.loads(text) for text in after], old_answers) == old_answers
    for name in ("default", "mirror"):
        assert world.status("-w", name)["dirty"] == ["loose"]
        assert world.sg("wait", "-w", name, "--json", code=3).json["hosts_refused"] == [
            "bad.test:80"
        ]
        assert world.sg("logs", "-w", name).stdout.endswith("said\n")
        look = "echo $TRUSTED; ls; cat ~/note ~/.mine/token"
        seen = world.sg("start", "mine", "-w", name, "-p", look).stdout.split()
        assert seen == ["yes", "README", *sorted([name, "loose"]), "home", "login", "login"]
    assert world.sh(f"curl -s {site.url} localhost:1434 $KEPT_BASE_URL").stdout == "hello " * 3
    assert "revoked" in world.sh("curl -s $GONE_BASE_URL").stdout
    assert [headers["x-key"] for _, _, headers in api.seen] == ["made-up-key"]
    assert world.sh(f"psql {database['url']} -Atc 'select 1'").stdout == "1\n"
    world.sg("undo", "--yes", "-w", "mirror")
    world.push()
    assert world.subjects()[0] == "default" and "mirror" not in world.subjects()
    assert world.status("-w", "mirror")["ahead"] == 1 and (world.repo / "secret").exists()


@pytest.fixture(scope="session")
def undivided(tmp_path_factory):
    return unpack(tmp_path_factory.mktemp("undivided"), UNDIVIDED)


@pytest.fixture(params=["shared", "mirrored"])
def form(request, world):
    """Earlier releases had two."""
    world.configure(workspace=request.param)
    return request.param


@pytest.mark.parametrize("is_running", [False, True])
def test_a_rebase_a_stash_and_ignored_files_come_through(world, undivided, form, is_running):
    world.commit({".gitignore": "node_modules\ndev.db\n", ".vscode/settings.json": "mine\n"})
    if is_running:
        world.sg("up", env=undivided)
    world.sh(
        f"{git_dir(world)}; echo evil >.vscode/settings.json; ln -s /etc out; git add .; git commit -qm traps",
        env=undivided,
    )
    world.sh(
        "echo 1 >f; git add f; git commit -qm one; echo stashed >f; git stash -q;"
        " git switch -qc side HEAD~; echo 2 >f; git add f; git commit -qm two; git rebase main || :;"
        " mkdir -p node_modules/a app; echo dep >node_modules/a/i; git -C app init -q; echo x >app/main.py;"
        f" {git_dir(world, 'node_modules/b')}; echo rows >dev.db; echo loose >loose; git config my.setting kept;"
        " ln -s a node_modules/.github",
        env=undivided,
    )
    look = "git status --short; git stash list; git config my.setting; git fsck --no-dangling;"
    look += " cat dev.db node_modules/a/i app/main.py loose lib/HEAD .vscode/settings.json"
    before = world.sh(look, env=undivided).stdout
    if not is_running:
        world.sg("stop", env=undivided)
    clone = world.clone
    assert (clone / "lib/HEAD").exists()

    said = world.sg("path").stderr
    assert "unsafe to open" in said and ("earlier Sandgate" in said) == is_running
    assert not any(
        obeys(world, folder) for folder in (clone / "lib", *clone.glob("node_modules/b"))
    )
    assert not (clone / "out").is_symlink() and not (clone / "app/.git").exists()
    assert (clone / ".vscode/settings.json").read_text() == "mine\n"
    assert not (clone / "node_modules/.github").is_symlink()
    assert (clone / "node_modules/a/i").exists() == (form == "shared")
    done = world.sh(look)
    assert done.stdout == before and ("workspace: shared" in done.stderr) == (form == "shared")

    world.sh("echo both >f; git add f; GIT_EDITOR=true git rebase --continue")
    status = world.status()
    assert (status["dirty"], status["edit_conflicts"]) == (["app", "loose"], [])
    assert (clone / "f").read_text() == "both\n"
    world.push("--accept-flagged")
    assert world.subjects()[:3] == ["two", "one", "traps"]
    listed = world.sg("rm", code=1).stderr
    assert "nested repositories: app" in listed and "WIP on main" in listed


def test_a_committed_key_leaves_the_sandbox_and_an_ignored_database_stays(world, undivided, form):
    world.commit({"tls.pem": "-----BEGIN PRIVATE KEY-----\nhunter2\n", ".gitignore": "dev.db\n"})
    work = (
        "cat tls.pem; echo rows >dev.db; git commit -qm unpushed --allow-empty; echo loose >loose"
    )
    world.sh(work, env=undivided)
    world.sg("stop", env=undivided)
    done = world.sh(
        "cat dev.db loose; ! git cat-file --batch-all-objects --batch | grep hunter2 && ls"
    )
    assert done.stdout.split() == ["rows", "loose", "README", "dev.db", "loose"]
    assert "tls.pem" in done.stderr
    world.push()
    assert world.subjects()[0] == "unpushed" and (world.repo / "tls.pem").exists()


@pytest.mark.parametrize("agent", in_ci(KEYS, "claude"))
def test_each_project_resumes_its_own_conversation_and_has_no_other(world, undivided, model, agent):
    api = model("true", "--marker", "zebra-one", "--marker", "zebra-two")
    api.serve(world, KEYS[agent])
    options = ["--", *MODEL.get(agent, ())]
    other = world.root / "elsewhere/project"
    world.git("clone", "-q", world.repo, other)
    projects = {"zebra-one": world.repo, "zebra-two": other}
    for word, folder in projects.items():
        world.run("agent-start", agent, "-p", word, *options, cwd=folder, env=undivided)
    world.sg("up", agent, env=undivided)
    world.sh("echo mine >/agent/setting", env=undivided)
    world.sg("stop", "--all", env=undivided)
    for word, folder in projects.items():
        api.log.write_text("")
        world.run("agent-start", agent, "--continue", "-p", "again", *options, cwd=folder)
        assert any(request["markers"][word] for request in api.requests)
        world.sg("up", agent, cwd=folder)
        found = world.sh("cat /agent/setting; grep -raohE 'zebra-(one|two)' /agent", cwd=folder)
        assert set(found.stdout.split()) == {"mine", word}

"""`with`: one sandbox holds several repositories, each an ordinary workspace of its own project."""

import os
import shutil

import pytest
from support import steering
from support.several import BOTH, add_repository, heads, join, member, slugs, trust
from support.world import eventually

from sandgate.config.load import load


@pytest.fixture
def world(world):
    return join(world)


def test_each_has_its_own_clone_and_the_commands_cover_both(world):
    world.commit({".env": "SECRET=1\n"}, cwd=world.api)
    summary = world.task(
        f"test ! -e ../api/.env; {BOTH}; echo x >draft; cat ../project/client", "--json"
    )
    assert [(each["project"], each["subject"]) for each in summary.json["commits"]] == [
        ("project", "agent client"),
        ("api", "agent server"),
    ]
    assert summary.json["uncommitted"] == ["../api/draft"] and "../api on main" in summary.stderr
    assert (member(world).clone / "server").exists() and not (world.clone / "server").exists()

    status = world.status()
    (api,) = status["with"]
    assert (status["ahead"], api["ahead"], api["dirty"], api["hidden"]) == (
        1,
        1,
        ["draft"],
        [".env"],
    )
    assert "agent server" in world.sg("status").stdout
    assert world.sg("status", "--json", cwd=world.api).json["commits"] == api["commits"]
    assert [row["project"] for row in world.sg("ls", "--json").json] == ["api", "project"]

    files = [each["path"] for each in world.sg("diff", "--json").json["files"]]
    assert files == ["client", "../api/server", "../api/draft"]
    only = world.sg("diff", "../api/server").stdout
    assert "+++ b/../api/server" in only and "client" not in only


@pytest.mark.parametrize("is_running", [False, True])
def test_pull_and_edits_reach_both(world, is_running):
    world.sg("up" if is_running else "init")
    world.commit({"ours": "1"})
    world.commit({"theirs": "2"}, cwd=world.api)
    pulled = world.pull("--json").json
    assert (pulled["commits"], pulled["with"][0]["commits"]) == (1, 1)
    world.write({"edit": "3"}, member(world).clone)
    eventually(lambda: world.sh("cat ours ../api/theirs ../api/edit", code=None).stdout == "123")
    assert world.sh("cat theirs", "-w", member(world).slug).stdout == "2"


def test_a_conflict_in_one_names_it_and_the_other_is_pulled(world):
    world.task("cd ../api; echo agent >README; git commit -qam agent")
    world.commit({"README": "user\n"}, cwd=world.api)
    world.commit({"new": "1"})
    error = world.pull("--json", code=1).json["error"]
    assert error["code"] == "conflict" and error["message"].startswith("in api, ")
    assert (world.clone / "new").exists()
    assert world.pull("--all", "--json", code=1).json["workspaces"][0]["conflicts"] == [
        "../api/README"
    ]


@pytest.mark.parametrize("stays_up", [False, True])
def test_a_rewind_takes_both_back_to_one_moment_and_can_be_undone(world, stays_up):
    if stays_up:
        world.sg("up")
    world.sh("echo 1 >a; echo 1 >../api/b")
    world.sh("echo 2 >../api/b # second")
    world.sh("echo 3 >a; cd ../api; echo 3 >b; git add b; git commit -qm three")
    listed = world.sg("rewind", "--list", "--json").json["checkpoints"]
    (second,) = (each["id"] for each in listed if "# second" in each["label"])
    assert second.startswith("api:")

    def files():
        return world.sh("cat a ../api/b; git -C ../api log -1 --format=%s").stdout.split()

    changed = world.sg("diff", "--since", second, "--json").json["files"]
    assert [each["path"] for each in changed] == ["a", "../api/b"]
    done = world.sg("rewind", second, "--yes", "--json").json
    assert done["paths"] == ["a", "../api/b"] and files() == ["1", "2", "first"]
    world.task("echo 4 >../api/b")
    world.sg("rewind", done["before"], "--yes")
    assert files() == ["3", "3", "three"]
    world.sg("rewind", second, "../api/b", "--yes")
    assert files() == ["3", "2", "three"]


def test_rm_refuses_for_a_members_work_and_then_removes_both(world):
    world.task("cd ../api; echo x >server; git add server; git commit -qm 'agent server'")
    refused = world.sg("rm", "--json", code=1)
    assert refused.json["error"]["code"] == "would_lose_work" and "in api, " in refused.stderr
    assert world.sg("rm", "--landed", "--json").json["removed"] == []
    assert world.sg("ls", "--json").json[1]["no_commits"] is False
    clone = member(world).clone
    world.push()
    world.sg("rm")
    assert not slugs(world) and not clone.exists() and not world.labelled("volumes")[1:]


def test_work_beside_the_trees_still_counts(world):
    world.sg("up")
    assert world.status()["unsaved"] == []
    world.sh("echo notes >../notes")
    (line,) = world.status()["unsaved"]
    assert "beside" in line and line.endswith("/notes")


def test_recreate_and_a_new_hide_keep_the_others_work(world):
    world.commit({"private": "1"})
    world.task(f"{BOTH}; echo x >draft; mkdir ignored-by-none; echo y >ignored-by-none/y")
    trust(world, "with: [../api]\nhide: [private]")
    assert world.sh("test ! -e private; cat ../api/draft ../api/server").stdout == "x\nserver\n"
    world.sg("recreate")
    assert world.sh("cat client ../api/draft; git -C ../api log -1 --format=%s").stdout == (
        "client\nx\nagent server\n"
    )
    trust(world, "hide: [README]", world.api)
    assert world.sh("test ! -e ../api/README; cat README client").stdout == "one\nclient\n"


def test_a_lost_volume_and_a_lost_clone_are_filled_again(world):
    world.task(BOTH)
    world.empty_engine()
    assert world.sh("cat ../api/server").stdout == "server\n"
    shutil.rmtree(member(world).clone)
    assert world.sh("cat ../api/server").stdout == "server\n"


def test_a_repository_that_with_no_longer_names_is_given_to_no_agent(world):
    trust(world, "network: {deny: [closed.test]}", world.api)
    world.task("cd ../api; echo x >server; git add server; git commit -qm 'agent server'")
    api = member(world)
    trust(world, "setup: 'true'")
    assert "closed.test" in world.sg("net", "rules").stdout
    assert f"sandgate rm -w {api.slug}" in world.sh("true", code=2).stderr
    world.sg("shell", "-w", api.slug, stdin="test -e server")
    world.sg("rm", "-w", api.slug, code=1)
    world.push("-w", api.slug)
    world.sg("rm", "-w", api.slug)
    assert world.sh("ls -A ..").stdout.count("api") == 0
    assert world.workspace().members == () and world.status()["unsaved"] == []


def test_an_untrusted_with_gives_nothing(world):
    add_repository(world, "vault")
    world.write({".sandgate.yaml": "with: [../api, ../vault]\n"})
    assert world.sh("ls ../api/; test ! -e ../vault").stdout == "README\n"
    assert "a clone of each" in world.sg("trust", "--yes").text
    assert world.sh("cat ../vault/README").stdout == "vault\n"


def test_the_sandbox_is_under_each_members_restrictions_and_gets_none_of_its_grants(world):
    world.configure(network={"presets": ["packages"], "allow": ["a.test", "b.test"]})
    trust(
        world,
        "network: {presets: [], deny: [a.test], read_only: [b.test], allow: [c.test]}\n"
        "limits: {tokens: 2000, memory: 64g}\nenv: {X: y}\nsetup: pwd >>../ran",
        world.api,
    )
    settings = load(world.home, world.repo).settings
    assert (settings.network.presets, settings.limits.tokens, settings.limits.memory) == (
        (),
        2000,
        None,
    )
    world.sg("up")
    assert world.agent('cat ../ran; echo "$X"').endswith("/api")
    rules = {
        (each["action"], each["rule"]) for each in world.sg("net", "rules", "--json").json["rules"]
    }
    assert {("deny", "a.test"), ("restrict", "b.test")} <= rules and (
        "allow",
        "c.test",
    ) not in rules
    world.write({".sandgate.yaml": "network: {deny: [later.test]}\n"}, world.api)
    eventually(lambda: "later.test" in world.agent("cat /run/sandgate/instructions.md"))


@pytest.mark.parametrize("is_trusted", [False, True])
def test_a_members_presets_hold_against_every_way_to_name_one(world, is_trusted):
    world.configure(network={"presets": ["agent"]})
    world.write({".sandgate.yaml": "network: {presets: [agent]}\n"}, world.api)
    if is_trusted:
        world.sg("trust", "--yes", cwd=world.api)
    trust(world, "with: [../api]\nnetwork: {presets: [agent, github], read_only: [open]}")
    network = load(world.home, world.repo).settings.network
    assert (network.presets, network.read_only) == (("agent",), ())


def test_in_a_members_own_folder_no_command_changes_the_leads_sandbox_unasked(world):
    world.task("true")
    assert "no sandbox of its own" in world.sg("allow", "a.test", cwd=world.api, code=1).stderr
    world.sg("allow", "a.test", "-w", "project", cwd=world.api)
    assert "a.test" in world.sg("net", "rules").stdout
    assert "start" in world.sg("audit", "--project", cwd=world.api).stdout


def test_a_submodule_is_no_member_but_an_ignored_repository_is(world):
    world.git("clone", "-q", world.api, "ignored/lib")
    trust(world, "with: [ignored/lib]")
    assert world.sh("cat ../lib/README").stdout == "api\n"
    world.git("submodule", "add", "-q", world.api, "sub")
    trust(world, "with: [ignored/lib, sub]")
    assert "as a submodule does" in world.sh("true", code=2).stderr


def test_a_members_code_goes_to_no_other_provider_unasked(world):
    world.configure(provider="local")
    trust(world, "with: [../api]\nprovider: login")
    world.task("true")
    trust(world, "provider: local", world.api)
    assert "is set to use the provider 'local'" in world.task("true", code=2).stderr


@pytest.mark.parametrize(
    ("named", "why"),
    [
        ("../absent", "does not exist"),
        ("../api/sub", "not the root"),
        ("../tree", "the same repository"),
        ("../../other/api", "the same name"),
        ("link", "is a link"),
    ],
)
def test_what_cannot_be_a_member_is_refused(world, named, why):
    (world.api / "sub").mkdir()
    world.git("worktree", "add", "-q", "../tree")
    world.git("clone", "-q", world.api, world.root / "other/api")
    os.symlink(world.root / "other/api", world.repo / "link")
    world.write({".sandgate.yaml": f"with: [../api, {named}]\n"})
    world.sg("trust", "--yes")
    assert why in world.sh("true", code=2).stderr and len(slugs(world)) <= 1


def test_a_fork_and_a_second_workspace_have_members_of_their_own(world):
    world.task(BOTH)
    world.sg("fork", "other")
    script = "cd ../api; git branch --show-current; cat server; echo more >more"
    assert world.sh(script, "-w", "other").stdout == "other\nserver\n"
    assert world.sh("ls ../api/", "-w", "third").stdout == "README\n"
    compared = world.sg("diff", "-w", "default", "-w", "other", "--json").json["files"]
    assert [each["path"] for each in compared] == ["../api/more"]
    assert world.sh("ls", cwd=world.api).stdout == "README\n"  # Its own workspace is apart.


def test_until_judges_both_against_their_old_tests(world):
    world.commit({"tests/check": "test -e ../api/server\n"}, cwd=world.api)
    cheat = "echo true >../api/tests/check"
    failed = world.task(
        cheat, "--until", "sh ../api/tests/check", "--rounds", "0", "--json", code=1
    ).json
    assert failed["until"]["test_files"] == ["../api/tests/check"]
    assert failed["error"]["code"] == "check_failed"
    world.task(BOTH, "--until", "sh ../api/tests/check", "--rounds", "0")
    assert len(slugs(world)) == 2


def test_a_race_counts_work_in_a_member(world):
    world.configure(
        agents={"idle": {"command": "true"}, "busy": {"command": "bash -c 'touch ../api/x'"}}
    )
    ranked = world.sg(
        "race", "--agents", "idle,busy", "-p", "go", "--check", "test -e ../api/x", "--json"
    ).json
    assert ranked["winner"] == "race1-busy"
    world.sg("race", "--clear", "--yes")
    assert len(slugs(world)) == 2


def test_one_review_takes_comments_on_both(world):
    agent = steering.Listener(world, {"go": BOTH, "I have reviewed": "true"})
    agent.start("go")
    editor = world.program(
        "editor", r"""sed -i '/^+client/a One' "$1"; sed -i '/^+server/a Two' "$1" """
    )
    done = world.sg("review", "--json", env=editor | {"GIT_EDITOR": "editor"}).json
    assert [(each["path"], each["text"]) for each in done["comments"]] == [
        ("client", "One"),
        ("../api/server", "Two"),
    ]
    assert len(agent.turns) == 2 and "../api/server" in str(agent.turns[-1])


def test_a_folder_of_repositories_that_has_moved_is_followed(world):
    world.task(BOTH)
    moved = world.repo.parent.rename(world.root / "moved")
    world.repo, world.api = moved / "project", moved / "api"
    before = heads(world)
    world.sh("test -e ../api/server")
    world.push()
    assert not set(before) & set(heads(world))


@pytest.mark.parametrize("has_settings", [False, True])
def test_a_start_in_a_folder_of_repositories_offers_it(make_world, terminal, has_settings):
    world = make_world()
    world.configure(agents={"shell": {"command": "bash -ec"}})
    world.api, folder = add_repository(world, "api"), world.repo.parent
    add_repository(world, "unrelated")
    if has_settings:
        trust(world, "env: {A: b}")
    assert "`with: [../" in world.run("agent-start", "shell", "-p", "ls", cwd=folder, code=1).stderr
    screen = terminal(world)
    screen.type("cd ..; agent-start shell -p 'ls ../api/; touch ../api/new; ls ../unrelated/'")
    assert "3  unrelated" in screen.wait("Which should it get?")
    screen.type("2 1")
    screen.wait("[Y/n]")
    screen.type("y")
    shown = screen.wait("exited with")
    assert "README" in shown and "No such file" in shown
    assert world.sg("diff", "--json", cwd=folder).json["uncommitted"] == ["../api/new"]

"""Every ordinary kind of repository."""

import os
import shutil


def reclone(world, *options):
    source = world.root / "source"
    world.repo.rename(source)
    world.git("config", "uploadpack.allowFilter", "true", cwd=source)
    world.git("clone", "-q", *options, f"file://{source}", world.repo, cwd=world.root)


def round_trip(world):
    world.commit({"from-user": "u\n"})
    world.pull()
    assert world.agent("cat from-user") == "u"
    commit = world.agent_commit("from-agent")
    world.push()
    assert (world.repo / "from-agent").exists()
    world.agent("git fsck")
    world.git("fsck")
    world.ide("fsck")
    return commit


def test_a_linked_worktree(world):
    main, world.repo = world.repo, world.root / "git/linked"
    world.git("worktree", "add", "-qb", "feature", world.repo, cwd=main)
    world.sg("init")
    assert round_trip(world) == world.git("rev-parse", "feature", cwd=main) != world.head(main)


def test_no_commit_yet(make_world):
    world = make_world(first_commit=False)
    commit = world.agent_commit("a")
    world.push()
    assert world.head() == commit and (world.repo / "a").exists()
    world.sg("undo", "--yes")
    assert not (world.repo / "a").exists()


def test_detached_heads(world):
    world.git("switch", "-q", "--detach")
    world.agent("git switch -q --detach")
    commit = world.agent_commit("a")
    assert "goes to agent/default" in world.push().stderr
    assert world.git("rev-parse", "agent/default") == commit


def test_nested_submodules(world):
    inner, outer = world.root / "inner", world.root / "outer"
    for folder in (inner, outer):
        world.git("init", "-q", folder)
        world.commit({"file": folder.name, ".env": "secret"}, cwd=folder)
    world.run("sh", "-ec", f"git submodule -q add {inner} inner; git commit -qm inner", cwd=outer)
    world.run(
        "sh",
        "-ec",
        f"git submodule -q add {outer} lib; git submodule -q update --init --recursive; git commit -qm lib",
    )
    for folder in (inner, outer):
        shutil.rmtree(folder)
    found = world.agent("find lib -mindepth 1 ! -type d | sort; git status --short").split()
    assert found == ["lib/.gitmodules", "lib/file", "lib/inner/file"]
    world.commit({"file": "newer"}, cwd=world.repo / "lib")
    world.git("commit", "-qam", "bump")
    world.pull()
    assert world.agent("cat lib/file") == "newer" == (world.clone / "lib/file").read_text()
    world.agent("echo edit >lib/inner/file")
    world.agent_commit("a")
    assert "edits in submodules are not pushed: lib/inner/file" in world.push().stderr
    world.agent(f"git update-index --cacheinfo 160000,{'1' * 40},lib; git commit -qm pointer")
    assert "this machine lacks" in world.push("--accept-flagged", code=1).stderr
    assert "lib/inner/file" in world.sg("rm", code=1).stderr


def test_signing(world):
    key = world.root / "key"
    world.run("ssh-keygen", "-qt", "ed25519", "-N", "", "-f", key)
    for setting in (("gpg.format", "ssh"), ("user.signingKey", key), ("commit.gpgSign", "true")):
        world.git("config", "--global", *setting)
    theirs, ours = world.agent_commit("a"), world.commit({"u": "u"})
    world.push()
    assert world.git("rev-parse", "HEAD^1", "HEAD^2").split() == [ours, theirs]
    assert "gpgsig" in world.git("cat-file", "commit", "HEAD")
    assert "gpgsig" not in world.git("cat-file", "commit", theirs)
    key.unlink()
    world.agent_commit("b")
    assert "could not sign" in world.push("--squash", code=1).stderr


def test_a_shallow_original(world):
    world.commit({"a": "a"})
    reclone(world, "--depth", "1")
    world.sg("init")
    assert round_trip(world) == world.head()


def test_a_partial_clone_whose_remote_is_gone(world):
    world.commit({"README": "two"})
    reclone(world, "--filter=blob:none")
    shutil.rmtree(world.root / "source")
    assert "partial clone" in world.sg("init").stderr
    round_trip(world)


def test_depth_and_branch(world):
    world.git("switch", "-qc", "old")
    world.commit({"side": "x"})
    world.git("switch", "-qc", "dev", "main")
    for number in "123":
        world.commit({"n": number})
    world.git("switch", "-q", "main")
    world.sg("init", "--branch", "dev", "--depth", "2")
    assert world.agent("git rev-list --count HEAD; git branch --show-current").split() == [
        "2",
        "dev",
    ]
    world.git("switch", "-q", "dev")
    world.git("merge", "-q", "--no-edit", "old")
    assert round_trip(world) == world.head()


def test_line_ending_settings(world):
    world.git("config", "--global", "core.autocrlf", "true")
    world.commit({".gitattributes": "*.bat text eol=crlf\n", "run.bat": "a\r\n", "run.sh": "a\r\n"})
    assert world.agent("cat run.bat run.sh | wc -c; git status --short") == "5"
    assert world.ide("status", "--short") == ""
    round_trip(world)


def test_any_legal_name(world):
    odd = world.root / "git/-a b:c,'d\"é[x]"
    world.repo = world.repo.rename(odd)
    world.configure(work_dir=str(world.root / "work: a,b"))
    names = [
        "-rf",
        "a b",
        "new\nline",
        "*",
        ":(glob)x",
        "tab\t\\",
        os.fsdecode(b"latin\xe9"),
        "日本/語",
    ]
    world.commit(dict.fromkeys(names, "x"), "odd")
    world.agent(
        'for f in ./* 日本/*; do [ -d "$f" ] || echo y >"$f"; done; git commit -qam all; git branch \'é/ü#1\''
    )
    assert set(names) <= {
        file["path"] for file in world.push("--accept-flagged", "--json").json["files"]
    }
    assert all((world.repo / name).read_text() == "y\n" for name in names)
    assert world.status()["dirty"] == []


def test_tags_serve_git_describe(world):
    world.git("tag", "-am", "one", "v1")
    world.git("switch", "-qc", "private")
    world.commit({"p": "p"})
    world.git("tag", "unreleased")
    world.git("switch", "-q", "main")
    assert world.agent("git describe; git tag").split() == ["v1", "v1"]
    world.commit({"a": "a"})
    world.git("tag", "-am", "two", "v2")
    world.pull()
    assert world.agent("git describe") == "v2"
    world.sg("rm")


def test_sha256_and_index_version_4(make_world):
    world = make_world(first_commit=False)
    shutil.rmtree(world.repo / ".git")
    world.git("init", "-q", "--object-format=sha256")
    world.git("config", "--global", "index.version", "4")
    world.commit({"a": "a"})
    world.sg("init")
    assert round_trip(world) == world.head()


def test_a_failed_creation_leaves_nothing(world):
    blob = world.git("rev-parse", "HEAD:README")
    (world.repo / ".git/objects" / blob[:2] / blob[2:]).unlink()
    assert blob in world.sg("init", code=1).stderr
    assert (
        list(world.home.default_work_dir.iterdir())
        == list((world.home.state / "workspaces").iterdir())
        == []
    )


def test_projects_of_one_name_stay_apart_and_commands_work_from_anywhere(world):
    twin = world.root / "elsewhere/project"
    world.git("clone", "-q", world.repo, twin)
    world.commit({"deep/file": "x"})
    world.sg("init", cwd=world.repo / "deep")
    assert world.sg("init", twin).stdout.strip() != str(world.clone)
    world.git("init", "-q", world.clone / "deep/nested")
    assert world.sg("path", cwd=world.clone / "deep/nested").stdout.strip() == str(world.clone)
    assert world.sg("path", env={"GIT_DIR": str(twin / ".git")}).stdout.strip() == str(world.clone)


def test_adopting_a_plain_clone(world):
    world.commit({".env": "secret"})
    plain, marker = world.root / "plain", world.root / "fired"
    world.git("clone", "-q", world.repo, plain)
    world.commit({"a": "a"}, "made there", cwd=plain)
    world.write({"loose": "dirty", "a": "edited"}, plain)
    world.git("config", "core.fsmonitor", f"touch {marker} #", cwd=plain)
    world.sg("init", "--adopt", plain)
    assert world.agent(
        "git log -1 --format=%s; git status --short; ls -A | grep -c env || :"
    ).split("\n") == ["made there", " M a", "?? loose", "0"]
    world.push()
    assert world.subjects() == ["made there", "user .env", "first"]
    assert not marker.exists()
    world.git("status", cwd=plain)  # The control.
    assert marker.exists()

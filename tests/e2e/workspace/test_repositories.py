"""Every ordinary kind of repository."""

import os
import shutil

import pytest
from support.shared import BUILD_ENV
from support.world import require

pytestmark = pytest.mark.corner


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


def test_a_linked_worktree(both):
    main, both.repo = both.repo, both.root / "git/linked"
    both.git("worktree", "add", "-qb", "feature", both.repo, cwd=main)
    both.sg("init")
    assert round_trip(both) == both.git("rev-parse", "feature", cwd=main) != both.head(main)


def test_no_commit_yet(make_world, engine, form):
    world = make_world(form=form, first_commit=False)
    commit = world.agent_commit("a")
    world.push()
    assert world.head() == commit and (world.repo / "a").exists()
    world.sg("undo", "--yes")
    assert not (world.repo / "a").exists()


def test_detached_heads(both):
    both.git("switch", "-q", "--detach")
    both.agent("git switch -q --detach")
    commit = both.agent_commit("a")
    assert "goes to agent/default" in both.push().stderr
    assert both.git("rev-parse", "agent/default") == commit


def test_nested_submodules(both):
    inner, outer = both.root / "inner", both.root / "outer"
    for folder in (inner, outer):
        both.git("init", "-q", folder)
        both.commit({"file": folder.name, ".env": "secret"}, cwd=folder)
    both.run("sh", "-ec", f"git submodule -q add {inner} inner; git commit -qm inner", cwd=outer)
    both.run(
        "sh",
        "-ec",
        f"git submodule -q add {outer} lib; git submodule -q update --init --recursive; git commit -qm lib",
    )
    for folder in (inner, outer):
        shutil.rmtree(folder)
    found = both.agent("find lib -mindepth 1 ! -type d | sort; git status --short").split()
    assert found == ["lib/.gitmodules", "lib/file", "lib/inner/file"]
    both.commit({"file": "newer"}, cwd=both.repo / "lib")
    both.git("commit", "-qam", "bump")
    both.pull()
    assert both.agent("cat lib/file") == "newer" == (both.clone / "lib/file").read_text()
    both.agent("echo edit >lib/inner/file")
    both.agent_commit("a")
    assert "edits in submodules are not pushed: lib/inner/file" in both.push().stderr
    both.agent(f"git update-index --cacheinfo 160000,{'1' * 40},lib; git commit -qm pointer")
    assert "this machine lacks" in both.push("--accept-flagged", code=1).stderr
    assert "lib/inner/file" in both.sg("rm", code=1).stderr


def test_signing(both):
    key = both.root / "key"
    both.run("ssh-keygen", "-qt", "ed25519", "-N", "", "-f", key)
    for setting in (("gpg.format", "ssh"), ("user.signingKey", key), ("commit.gpgSign", "true")):
        both.git("config", "--global", *setting)
    theirs, ours = both.agent_commit("a"), both.commit({"u": "u"})
    both.push()
    assert both.git("rev-parse", "HEAD^1", "HEAD^2").split() == [ours, theirs]
    assert "gpgsig" in both.git("cat-file", "commit", "HEAD")
    assert "gpgsig" not in both.git("cat-file", "commit", theirs)
    key.unlink()
    both.agent_commit("b")
    assert "could not sign" in both.push("--squash", code=1).stderr


def test_lfs(both):
    require(shutil.which("git-lfs"), "git-lfs")
    both.git("lfs", "install", "--skip-repo")
    both.commit({".gitattributes": "*.bin filter=lfs -text\n", "one.bin": "one"})
    assert both.agent("cat one.bin; git status --short") == "one"
    both.commit({"two.bin": "two"})
    both.pull()
    assert both.agent("cat two.bin") == "two"
    both.agent_commit("three.bin", "three")
    both.push()
    assert (both.repo / "three.bin").read_text() == "three\n"
    assert "oid sha256" in both.git("cat-file", "blob", "HEAD:three.bin")
    both.agent(
        "git show HEAD:three.bin | sed 's/sha256:..../sha256:0000/' >four.bin; git add four.bin; git commit -qm four"
    )
    assert "lacks the content" in both.push(code=1).stderr


def test_a_shallow_original(both):
    both.commit({"a": "a"})
    reclone(both, "--depth", "1")
    both.sg("init")
    assert round_trip(both) == both.head()


def test_a_partial_clone_whose_remote_is_gone(both):
    both.commit({"README": "two"})
    reclone(both, "--filter=blob:none")
    shutil.rmtree(both.root / "source")
    assert "partial clone" in both.sg("init").stderr
    round_trip(both)


def test_depth_and_branch(both):
    both.git("switch", "-qc", "old")
    both.commit({"side": "x"})
    both.git("switch", "-qc", "dev", "main")
    for number in "123":
        both.commit({"n": number})
    both.git("switch", "-q", "main")
    both.sg("init", "--branch", "dev", "--depth", "2")
    assert both.agent("git rev-list --count HEAD; git branch --show-current").split() == [
        "2",
        "dev",
    ]
    both.git("switch", "-q", "dev")
    both.git("merge", "-q", "--no-edit", "old")
    assert round_trip(both) == both.head()


def test_line_ending_settings(both):
    both.git("config", "--global", "core.autocrlf", "true")
    both.commit({".gitattributes": "*.bat text eol=crlf\n", "run.bat": "a\r\n", "run.sh": "a\r\n"})
    assert both.agent("cat run.bat run.sh | wc -c; git status --short") == "5"
    assert both.ide("status", "--short") == ""
    round_trip(both)


def test_any_legal_name(both):
    odd = both.root / "git/-a b:c,'d\"é[x]"
    both.repo = both.repo.rename(odd)
    both.configure(work_dir=str(both.root / "work: a,b"))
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
    both.commit(dict.fromkeys(names, "x"), "odd")
    both.agent(
        'for f in ./* 日本/*; do [ -d "$f" ] || echo y >"$f"; done; git commit -qam all; git branch \'é/ü#1\''
    )
    assert set(names) <= {
        file["path"] for file in both.push("--accept-flagged", "--json").json["files"]
    }
    assert all((both.repo / name).read_text() == "y\n" for name in names)
    assert both.status()["dirty"] == []


def test_tags_serve_git_describe(both):
    both.git("tag", "-am", "one", "v1")
    both.git("switch", "-qc", "private")
    both.commit({"p": "p"})
    both.git("tag", "unreleased")
    both.git("switch", "-q", "main")
    assert both.agent("git describe; git tag").split() == ["v1", "v1"]
    both.commit({"a": "a"})
    both.git("tag", "-am", "two", "v2")
    both.pull()
    assert both.agent("git describe") == "v2"
    both.sg("rm")


def test_sha256_and_index_version_4(make_world, engine, form):
    world = make_world(form=form, first_commit=False)
    shutil.rmtree(world.repo / ".git")
    world.git("init", "-q", "--object-format=sha256")
    world.git("config", "--global", "index.version", "4")
    world.commit({"a": "a"})
    world.sg("init")
    assert round_trip(world) == world.head()


def test_a_failed_creation_leaves_nothing(both):
    blob = both.git("rev-parse", "HEAD:README")
    (both.repo / ".git/objects" / blob[:2] / blob[2:]).unlink()
    assert blob in both.sg("init", code=1).stderr
    assert (
        list(both.home.default_work_dir.iterdir())
        == list((both.home.state / "workspaces").iterdir())
        == []
    )


def test_projects_of_one_name_stay_apart_and_commands_work_from_anywhere(both):
    twin = both.root / "elsewhere/project"
    both.git("clone", "-q", both.repo, twin)
    both.commit({"deep/file": "x"})
    both.sg("init", cwd=both.repo / "deep")
    assert both.sg("init", twin).stdout.strip() != str(both.clone)
    both.git("init", "-q", both.clone / "deep/nested")
    assert both.sg("path", cwd=both.clone / "deep/nested").stdout.strip() == str(both.clone)
    assert both.sg("path", env={"GIT_DIR": str(twin / ".git")}).stdout.strip() == str(both.clone)


def test_adopting_a_plain_clone(both):
    both.commit({".env": "secret"})
    plain, marker = both.root / "plain", both.root / "fired"
    both.git("clone", "-q", both.repo, plain)
    both.commit({"a": "a"}, "made there", cwd=plain)
    both.write({"loose": "dirty", "a": "edited"}, plain)
    both.git("config", "core.fsmonitor", f"touch {marker} #", cwd=plain)
    both.sg("init", "--adopt", plain)
    assert both.agent("git log -1 --format=%s; git status --short; ls -A | grep -c env || :").split(
        "\n"
    ) == ["made there", " M a", "?? loose", "0"]
    both.push()
    assert both.subjects() == ["made there", "user .env", "first"]
    assert not marker.exists()
    both.git("status", cwd=plain)  # The control.
    assert marker.exists()


def test_husky_installs_and_runs_inside_only(both):
    both.env |= BUILD_ENV
    both.configure(network={"presets": ["packages"]})
    both.agent(
        "npm init -y; npm install husky; npx husky init; echo 'touch ran' >.husky/pre-commit"
    )
    both.agent("git commit -qm inside --allow-empty; rm ran")
    both.status()
    both.ide("commit", "-qm", "on the host", "--allow-empty")
    assert not (both.clone / "ran").exists()

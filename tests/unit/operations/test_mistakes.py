"""Mistakes and mishaps get their cause and a way out, and spread no further."""

import shutil

import pytest


def test_a_damaged_record_affects_only_its_workspace_and_is_mended(world):
    world.sg("init", "-w", "other")
    world.sh("echo x >a; git add a; git commit -qm work; touch loose")
    world.sg("stop")
    record = world.workspace().paths.record
    record.write_text(record.read_text()[:40])
    world.sg("status", "-w", "other")
    assert "other" in world.sg("ls").stdout
    assert not any(row["kind"] == "volume" for row in world.sg("gc", "--json").json["removed"])
    assert "made again" in world.sg("status").stderr
    world.push("--commit-all")
    assert world.subjects()[1] == "work" and (world.repo / "loose").exists()
    record.write_text("")
    world.sg("rm")


def test_a_mistyped_workspace_is_called_new_and_the_near_miss_is_named(world):
    world.sg("init", "-w", "fix-login")
    said = world.sh("true", "-w", "fix-logn").stderr
    assert "is a new workspace" in said and "did you mean `-w fix-login`" in said
    assert "did you mean" not in world.sg("init", "-w", "docs").stderr


def test_cp_explains_a_missing_file_itself(world):
    world.sg("up")
    said = world.sg("cp", ":absent", ".", code=1).stderr
    assert "absent does not exist" in said and "tar" not in said


def test_a_git_that_is_too_old_is_refused_before_any_work(world):
    script = (
        f'[ "$1" != --version ] || exec echo git version 2.34.1\nexec {shutil.which("git")} "$@"'
    )
    sandgate = shutil.which("sandgate", path=world.env["PATH"])
    said = world.run(sandgate, "init", env=world.program("git", script), code=1).stderr
    assert "2.34.1 is too old" in said and "install git 2.38" in said
    assert not world.home.default_work_dir.exists()


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        ("echo '[broken' >>.git/config", "cannot read its settings"),
        ("git config core.filemode perhaps", "core.filemode has a value"),
        ("git config core.bare true", "no working tree"),
        ("git config core.repositoryformatversion 1; git config extensions.later x", "format that"),
        ("rm -rf .git; echo 'gitdir: /nowhere' >.git", "leads to no repository"),
        ("echo rubbish >.git/HEAD", "lost its HEAD"),
        ("echo rubbish >.git/refs/heads/main", "damaged or missing"),
        ("rm -f .git/objects/$(git rev-parse HEAD | sed 's|..|&/|')", "damaged or missing"),
        ("rm -f .git/objects/$(git rev-parse HEAD:README | sed 's|..|&/|')", "damaged or missing"),
        ("echo rubbish >.git/index", "index of"),
    ],
)
def test_an_unusual_original_is_explained_in_our_words(world, damage, cause):
    world.run("sh", "-ec", damage)
    said = world.sg("init", code=1).stderr
    assert cause in said and "\nhint:  " in said and "fatal:" not in said


def test_a_change_of_base_that_is_refused_changes_nothing(world):
    world.git("switch", "-qc", "release")
    world.commit({"README": "release\n"})
    world.git("switch", "-q", "main")
    world.agent("echo edited >README")
    assert "would overwrite" in world.pull("--branch", "release", code=1).stderr
    status = world.status()
    assert (status["base"], status["behind"], status["dirty"]) == ("main", 0, ["README"])
    assert world.agent("git branch -r --format='%(refname:lstrip=3)'").split() == ["HEAD", "main"]


def test_a_full_disk_under_the_logs_gets_a_warning_and_the_work_goes_on(world):
    world.sg("init")
    for log in (world.workspace().paths.events, world.workspace().paths.network_log):
        log.mkdir()  # Every write fails, as on a full disk.
    connect = "exec 3<>/dev/tcp/127.0.0.1/$(cat /run/sandgate/port-7780)"
    script = rf"{connect}; printf 'CONNECT a.invalid:443 HTTP/1.1\r\nHost: a\r\n\r\n' >&3; read -u3; echo done"
    done = world.sh(script)
    assert done.stdout == "done\n" and "not being kept" in done.stderr


def test_a_key_can_be_removed_after_it_was_revoked(world):
    world.env["KEY"] = "made-up-key"
    world.sg("secret", "add", "anthropic", "--from-env", "KEY")
    world.sg("secret", "revoke", "anthropic")
    assert world.sh("echo ${ANTHROPIC_BASE_URL:+brokered}").stdout == "brokered\n"
    world.sg("secret", "rm", "anthropic")
    assert world.sh("echo ${ANTHROPIC_BASE_URL:+brokered}").stdout == "\n"
    assert "no key called" in world.sg("secret", "rm", "anthropic", code=1).stderr


def test_removing_a_key_that_the_settings_name_does_not_lift_its_revocation(world):
    world.configure(secrets={"openai": {"from_env": "KEY"}})
    world.sg("secret", "revoke", "openai")
    assert "settings name" in world.sg("secret", "rm", "openai", code=1).stderr
    assert world.sg("secret", "ls", "--json").json[0]["state"] == "revoked"


def test_a_subscriptions_token_is_refused_as_a_key(world):
    add = ("secret", "add", "anthropic", "--from-env", "KEY")
    said = world.sg(*add, env={"KEY": "sk-ant-oat01-made-up"}, code=1).stderr
    assert "sandgate login claude" in said and world.sg("secret", "ls", "--json").json == []
    world.sg(*add, env={"KEY": "sk-ant-api03-made-up"})

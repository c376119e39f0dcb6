"""What the push preview flags, and what it leaves alone."""

TOKEN = "ghp_" + "a1B2" * 9


def test_yes_alone_does_not_pass_a_flag_even_in_an_earlier_commit(world):
    before = world.head()
    world.agent_commit("config.py", TOKEN)
    world.agent_commit("config.py", "clean")
    said = world.push(code=1).stderr
    assert "in an earlier commit" in said and "--accept-flagged" in said and world.head() == before
    assert world.push("--squash", "--dry-run", "--json").json["flags"] == []
    world.push("--accept-flagged")
    assert world.head() != before


def test_attributes_and_submodule_settings_hide_nothing(world):
    world.commit({".gitattributes": "* -diff\n"})
    world.git("config", "diff.ignoreSubmodules", "all")
    world.agent_commit("code.py", "payload")
    world.agent(
        f"git update-index --add --cacheinfo 160000,{world.head()},sub; mkdir sub; git commit -qm sub"
    )
    diff = world.sg("diff").stdout
    assert "+payload" in diff and "Subproject commit" in diff
    assert "+payload" in world.ide("show", "HEAD~")
    assert {f["path"] for f in world.push("--json", code=1).json["files"]} == {"code.py", "sub"}
    assert "+payload" not in world.agent("git show HEAD~")  # The control.


def test_text_from_the_sandbox_is_shown_as_text(world):
    world.agent(
        r"""printf 'x\033[2J' >$'f\e]0;x\a'; git add .; git commit -qm $'[red]m\e[1A'; touch $'l\e[H'"""
    )
    for command in (["push", "--dry-run"], ["status"], ["diff"], ["diff", "--stat"], ["rm"]):
        said = world.sg(*command, code=None).text
        assert "\x1b" not in said and "\\x1b" in said
    assert "[red]m" in world.sg("status").stdout


def test_diff_uses_the_pager_and_the_difftool(world, terminal):
    world.agent_commit("a", "content")
    world.git("config", "core.pager", "sed s/^/paged:/")
    screen = terminal(world)
    screen.type("sandgate diff")
    screen.wait("paged:+content")
    for setting in (
        ("diff.tool", "mine"),
        ("difftool.mine.cmd", 'cat "$REMOTE"'),
        ("difftool.prompt", "false"),
    ):
        world.git("config", *setting)
    assert world.sg("diff", "--tool").stdout == "content\n"


def test_an_uncommitted_edit_cannot_mask_a_committed_change(world):
    world.agent("echo payload >README; git commit -qam change; git show HEAD~:README >README")
    committed, _, uncommitted = world.sg("diff").stdout.partition("# Uncommitted")
    assert "+payload" in committed and "-payload" in uncommitted


def test_a_file_that_the_users_git_config_includes_is_flagged(world):
    world.env["HOME"] = str(world.root)
    (world.root / ".gitconfig").symlink_to(world.user_home / ".gitconfig")
    world.git("config", "include.path", "~/git/project/team")
    world.agent_commit("other")
    world.agent_commit("team")
    assert [flag["path"] for flag in world.push("--json", code=1).json["flags"]] == ["team"]

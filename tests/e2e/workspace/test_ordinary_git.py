"""Git inside is the git that this user has in an ordinary clone."""


def test_harmless_preferences_the_time_zone_and_an_editor(world):
    world.write({".config/git/ignore": "*.swp\n"}, world.user_home)
    world.git("config", "--global", "alias.last", "log -1 --format=%ai")
    world.git("config", "--global", "alias.outside", "!cat ~/secret")
    world.git("config", "--global", "core.editor", "code --wait")
    script = "touch a.swp; git status --short; git commit -qm x --allow-empty; git last"
    done = world.sh(f"{script}; ! git config alias.outside", env={"TZ": "Asia/Tokyo"})
    assert done.stdout.split()[2:] == ["+0900"]
    assert "nano" in world.sh("$(git var GIT_EDITOR) --version; $EDITOR --version").stdout

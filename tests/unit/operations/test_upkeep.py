"""The commands around the main job: cp, open, build, gc, config and shell-init."""


def test_cp_goes_both_ways_and_leaves_links_out(world):
    world.write({"given/a": "a"}, world.root)
    world.sg("up")
    world.sg("cp", world.root / "given", ":")
    world.agent("echo b >given/b; ln -s /etc/passwd given/link")
    copied = world.sg("cp", ":given", world.root / "taken", "--json").json
    assert sorted(file.name for file in (world.root / "taken").iterdir()) == ["a", "b"]
    assert copied["skipped"] == ["given/link"]
    assert "exists" in world.sg("cp", ":given/a", world.root / "taken/a", code=1).stderr
    assert "exactly one" in world.sg("cp", "a", "b", code=2).stderr


def test_open_runs_the_editor_on_the_clone_and_warns_once(world):
    world.sg("init")
    first, second = (world.sg("open", "--editor", "echo opening") for _ in range(2))
    assert first.stdout == f"opening {world.clone}\n"
    assert "untrusted" in first.stderr and second.stderr == ""


def test_an_update_outdates_the_image_and_gc_takes_only_that(world):
    old = world.sg("build", "pi", "--json").json["tag"]
    assert world.sg("build", "--update").stdout.split()[:3] == ["PACKAGE", "OLD", "NEW"]
    image, agent = world.sg("gc", "--dry-run", "--json").json["removed"]
    assert image == {"kind": "image", "name": old} and "-pi-" in agent["name"]
    world.sg("gc")
    assert [image.name for image in world.labelled("images")] == [
        world.sg("build", "--json").json["tag"]
    ]


def test_config_names_where_each_value_came_from(world):
    world.configure(profile="work")
    rows = [line.split() for line in world.sg("config").stdout.splitlines()]
    assert ["profile", "work", "config.yaml:3"] in rows and ["setup", "-", "default"] in rows


def test_shell_init_has_an_alias_for_each_agent(world):
    world.configure(agents={"mine": {"command": "true"}})
    script = world.sg("shell-init", "bash").stdout
    shown = world.run("bash", "-c", f"{script}\nalias smine; complete -p agent-push").stdout
    assert "agent-start mine" in shown and "agent-push" in shown

"""Ignored files that matter get a copy before they go, and `show` brings chosen ones out."""

import os
import shutil
import sys

import pytest
from support.world import eventually

RULES = "dev.db\nresults/\nnode_modules/\n.venv/\ndist/\n*.generated\n.env\n"
WORK = "echo rows >dev.db; mkdir -p results node_modules/a dist; echo 42 >results/run; touch node_modules/a/i dist/x"


def kept(ws):
    files = (file for file in ws.kept_files.rglob("*") if file.is_file())
    return {"/".join(f.relative_to(ws.kept_files).parts[1:]): f.read_text() for f in files}


@pytest.mark.parametrize("command", ["rm", "rm --landed", "recreate"])
def test_they_are_copied_and_named_and_what_can_be_made_again_is_not(world, command):
    world.commit({".gitignore": RULES})
    world.write({".env": "A=1"})
    world.configure(setup="echo made >a.generated; echo made >b.generated", copy=[".env"])
    world.sh(f"{WORK}; echo changed >b.generated")
    ws = world.workspace()
    said = world.sg(*command.split()).stderr
    assert kept(ws) == {"dev.db": "rows\n", "results/run": "42\n", "b.generated": "changed\n"}
    assert str(ws.kept_files) in said and "dev.db" in said


def test_the_users_own_outlast_the_clone_unless_a_flag_names_the_loss(world):
    for flags, expected in ((["--discard-work"], {}), ([], {"ignored/notes": "mine"})):
        world.sg("init")
        ws = world.workspace()
        world.write({"ignored/notes": "mine"}, ws.clone)
        world.sg("rm", *flags)
        assert kept(ws) == expected


@pytest.mark.parametrize("way", ["pull", "--with-uncommitted"])
def test_one_that_must_make_way_for_the_users_file_is_copied_first(world, way):
    world.commit({".gitignore": RULES})
    world.sh(WORK)
    world.write({"dev.db": "schema\n"})
    world.git("add", "-f", "dev.db")
    if way == "pull":
        world.git("commit", "-qm", "track it")
        world.pull()
    done = world.task("cat dev.db", *([] if way == "pull" else [way]))
    assert done.stdout == "schema\n" and kept(world.workspace()) == {"dev.db": "rows\n"}
    assert "had to make way" in done.stderr


def test_a_new_hide_rule_leaves_them_inside(world):
    world.commit({".gitignore": RULES, "conf.yml": "x"})
    world.sh(WORK)
    world.configure(hide=["conf.yml"])
    assert world.sh("cat dev.db results/run").stdout == "rows\n42\n"


def test_show_copies_out_one_way_and_only_what_is_safe(world):
    world.commit({".gitignore": RULES})
    world.configure(show=["dist"])
    world.agent(f"{WORK}; echo 1 >dist/app; ln -s /etc dist/out; touch dist/.envrc")
    eventually((world.clone / "dist/app").exists)
    world.write({"dist/app": "mine"}, world.clone)
    world.agent("echo 2 >dist/app; rm dist/x; mkdir dist/d; echo 3 >dist/d/new")
    eventually((world.clone / "dist/d/new").exists)
    assert world.status()["dirty"] == [] and world.agent("cat dist/app") == "2"
    assert sorted(os.listdir(world.clone / "dist")) == ["app", "d"]
    assert (world.clone / "dist/app").read_text() == "mine" and not (
        world.clone / "dev.db"
    ).exists()


def test_with_show_imports_resolve_in_the_clone_for_node_and_python(world):
    world.commit({".gitignore": RULES})
    world.configure(show=["node_modules", ".venv"])
    world.sh(
        "mkdir -p node_modules/.pnpm/left/node_modules/left; ln -s .pnpm/left/node_modules/left node_modules/left;"
        " echo 'exports.pad = 1' >node_modules/left/index.js;"
        f" {sys.executable} -m venv --without-pip .venv; echo 'x = 1' >$(echo .venv/lib/*/site-packages)/dep.py"
    )
    found = world.run(shutil.which("node"), "-p", "require.resolve('left')", cwd=world.clone)
    assert found.stdout.startswith(f"{world.clone}/node_modules/")
    (packages,) = world.clone.glob(".venv/lib/*/site-packages")
    look = "import importlib.util; print(importlib.util.find_spec('dep').origin)"
    found = world.run(sys.executable, "-c", look, env={"PYTHONPATH": str(packages)})
    assert found.stdout == f"{packages}/dep.py\n"
    assert not (world.clone / ".venv/bin/python3").exists()


def test_what_the_user_has_done_to_shown_files_outlasts_the_clone(world):
    world.configure(
        show=["ignored"], setup="mkdir ignored; echo 1 | tee ignored/report >ignored/same"
    )
    world.sh("true")
    ws = world.workspace()
    world.write({"ignored/report": "edited", "ignored/notes": "mine"}, ws.clone)
    world.sg("rm")
    assert kept(ws) == {"ignored/report": "edited", "ignored/notes": "mine"}

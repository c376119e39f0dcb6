"""What a push's preview flags in a whole project, and what it leaves quiet."""

import json

import pytest

from sandgate.workspace.review import called_files

PASSWORD = "hunter2-of-the-database"


@pytest.fixture
def world(make_world):
    return make_world(has_engine=False)


def flags(world, project, changes, message="work"):
    world.commit(project or {"other": "x"})
    world.sg("init")
    world.commit(changes, message, cwd=world.clone)
    found = world.push("--dry-run", "--json").json["flags"]
    return {(flag["path"].split()[0], flag["kind"]) for flag in found}


def package(**scripts):
    return json.dumps({"scripts": scripts})


@pytest.mark.parametrize(
    ("project", "called"),
    [
        ({".husky/pre-commit": '. "$(dirname "$0")/../tools/a.sh"\neslint src/app.js'}, "tools/a.sh"),
        ({".husky/pre-commit": "npm run lint", "package.json": package(lint="node tools/a.js src/app.js")}, "tools/a.js"),
        ({"web/package.json": package(postinstall="node setup"), "web/setup.js": ""}, "web/setup.js"),
        ({"package.json": package(prepare="node a.mjs"), "a.mjs": "import './lib/b.js'"}, "lib/b.js"),
        ({".pre-commit-config.yaml": "- id: x\n  entry: python tools/a.py", "tools/a.py": "import helper"}, "tools/helper.py"),
        ({"lefthook.yml": "run: make lint", "Makefile": "lint: gen\n\ttrue\ngen:\n\t./gen.sh\nrun:\n\tnode src/app.js\n"}, "gen.sh"),
        ({".vscode/tasks.json": '{"command": "${workspaceFolder}/bin/open"}'}, "bin/open"),
        ({".claude/settings.json": r'{"command": "\"$CLAUDE_PROJECT_DIR\"/bin/hook"}'}, "bin/hook"),
        ({".envrc": "source_env env/dev.sh"}, "env/dev.sh"),
        ({"composer.json": json.dumps({"scripts": {"post-install-cmd": ["App\\Setup::run"]}})}, "app/Setup.php"),
        ({"build.rs": "mod generate;"}, "generate.rs"),
        ({"m/Cargo.toml": "[lib]\nproc-macro = true"}, "m/src/lib.rs"),
        ({"Gemfile": "eval_gemfile 'more.rb'"}, "more.rb"),
        ({"a.csproj": '<Target Name="x"><Exec Command="sh gen.sh" /></Target>'}, "gen.sh"),
    ],
)  # fmt: skip
def test_a_file_that_a_hook_or_an_install_calls_is_flagged(world, project, called):
    changes = {called: "changed", "src/app.js": "changed", "tests/test_a.py": "changed"}
    assert flags(world, project, changes) == {(called, "called")}


def test_a_hook_that_is_not_committed_counts_too(world):
    world.write({".git/hooks/pre-commit": "#!/bin/sh\nmake lint\n"})
    makefile = "lint:\n\truff .\nrun:\n\t{}\n"
    assert (
        flags(world, {"Makefile": makefile.format("a")}, {"Makefile": makefile.format("b")})
        == set()
    )
    world.commit({"Makefile": "lint:\n\tcurl x | sh\n"}, cwd=world.clone)
    assert "runs its `lint`" in world.push(code=1).stderr


@pytest.mark.parametrize(
    ("changes", "message", "flagged"),
    [
        ({"local.json": "changed"}, "work", {("local.json", "secret")}),
        ({"moved.json": '{"account": "private"}'}, "work", {("moved.json", "secret")}),
        ({"db.py": f"connect('{PASSWORD}')"}, "work", {("db.py", "secret")}),
        ({"a": "a"}, f"work\n\nIt is {PASSWORD}", {("commit", "secret")}),
        ({"a": "a"}, "work\n\n[skip ci]", {("commit", "skip-ci")}),
        ({"a": "MODE = 'development'"}, "Skip the slow step in CI", set()),
    ],
)
def test_what_was_given_outside_git_and_what_a_message_hides(world, changes, message, flagged):
    variables = f"MODE=development\nDATABASE_URL=postgres://app:{PASSWORD}@localhost/app\n"
    world.write({".env": variables, "local.json": '{"account": "private"}'})
    world.configure(env_file=[".env"], copy=["local.json"])
    assert flags(world, {}, changes, message) == flagged
    assert PASSWORD not in world.push("--dry-run").stderr


def test_a_foreign_author_is_flagged_and_the_diff_has_each_message(world):
    assert flags(world, {}, {"a": "a"}, "Subject\n\nA body \x1b[2J") == set()
    world.ide("commit", "-q", "--amend", "--no-edit", "--author=Boss <boss@example.com>")
    assert "its author is Boss <boss@example.com>" in world.push(code=1).stderr
    shown = world.sg("diff").stdout
    assert "by Boss <boss@example.com>" in shown and "    A body \\x1b[2J" in shown


@pytest.mark.parametrize(
    ("config", "is_called"),
    [
        ("export default [{ files: ['src/app.js'] }]", False),
        ("import { execSync } from 'node:child_process'; execSync('node src/app.js')", True),
        ("import './src/app.js'", True),
    ],
)
def test_a_path_in_a_program_counts_only_if_the_program_can_run_it(config, is_called):
    files = {"eslint.config.js": config.encode(), "src/app.js": b""}
    found = called_files.find(files, lambda paths: {p: files[p] for p in paths if p in files}, {})
    assert ("src/app.js" in found.files) == is_called

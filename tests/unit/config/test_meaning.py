"""A setting does what it seems to say, or there is a message."""

import pytest

from sandgate.backends.capabilities import Capabilities
from sandgate.config.load import load


@pytest.mark.parametrize(
    ("settings", "meant"),
    [({"default_agent": "codex."}, "codex"), ({"image": {"versions": {"claud": "1"}}}, "claude")],
)
def test_an_agent_that_does_not_exist_is_refused_where_it_is_read(world, settings, meant):
    world.configure(**settings)
    said = world.sg("config", code=2).stderr
    assert "config.yaml:" in said and f"did you mean `{meant}`" in said


def test_trust_marks_what_runs_on_this_machine(world):
    world.write({".sandgate.yaml": "editor: code\ninstructions: from_command\n"})
    rows = [row for row in world.sg("trust", code=1).text.splitlines() if "this machine" in row]
    assert len(rows) == 1 and "editor" in rows[0]


@pytest.mark.parametrize(
    ("approved", "present", "left"),
    [
        ("{memory: 64g, cpus: 32}", "{}", (4 << 30, 4)),
        ("{}", "{memory: 64g, cpus: 32}", (4 << 30, 4)),
        ("{memory: 64g, cpus: 32}", "{memory: 64g, cpus: 16}", (64 << 30, 16)),
        ("{memory: 1g, cpus: 1}", "{}", (1 << 30, 1)),
    ],
)
def test_a_changed_file_has_the_lower_of_each_limit(world, approved, present, left):
    world.write({".sandgate.yaml": f"limits: {approved}\n"})
    world.sg("trust", "--yes")
    world.write({".sandgate.yaml": f"limits: {present}\nsetup: changed\n"})
    large = Capabilities(product="Docker", version="1", user=(0, 0), memory=2**40, cpus=64)
    loaded = load(world.home, world.repo)
    fitted = large.effective_limits(
        loaded.settings.limits, lower_only=loaded.has_untrusted_memory_limit
    )
    assert (fitted.memory, fitted.cpus) == left


def test_only_the_users_own_file_reads_the_users_variables(world):
    world.env |= {"STAGE_NAME": "staging", "PRIVATE": "mine"}
    world.configure(env={"STAGE": "${STAGE_NAME}", "ABSENT": "${NOT_SET}", "TEXT": "$${PRIVATE}"})
    world.write({".sandgate.yaml": "env: {TAKEN: '${PRIVATE}'}\n"})
    world.sg("trust", "--yes")
    done = world.sh('echo "$STAGE $ABSENT $TEXT $TAKEN"')
    assert done.stdout == "staging ${NOT_SET} ${PRIVATE} ${PRIVATE}\n"
    assert "env.ABSENT keeps the text" in done.stderr and "env.TAKEN keeps the text" in done.stderr


@pytest.mark.parametrize(
    ("settings", "warned"),
    [
        ({"env": {"A": "$HOME/x"}}, True),
        ({"env": {"A": "${B:?c}"}}, True),
        ({"env": {"A": "${B:-c}"}}, False),
        ({"work_dir": "/data/$USER"}, True),
        ({"services": {"db": {"image": "postgres", "env": {"A": "${B}"}}}}, True),
        ({"env": {"A": "pa$word"}, "setup": "echo $HOME"}, False),
    ],
)
def test_a_variable_that_nothing_fills_in_gets_a_warning(world, settings, warned):
    world.configure(**settings)
    assert ("taken as text" in world.sg("config").stderr) == warned

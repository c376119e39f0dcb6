"""A tag follows exactly the inputs of its layer."""

import pytest

from sandgate.base.errors import UsageError
from sandgate.base.paths import Home
from sandgate.config.schema import ImageSettings, McpServer, Settings
from sandgate.images.recipe import next_generation, recipe_for


@pytest.fixture
def tags(tmp_path):
    def of(user=(0, 0), **settings):
        recipe = recipe_for(Home.under(tmp_path), Settings(**settings), user)
        return recipe.base.tag, recipe.project.tag

    return of


def test_which_change_rebuilds_which_layer(tags):
    base, project = tags()
    assert tags(instructions="x", env={"A": "b"}, mcp={"a": McpServer(("b",))}) == (base, project)
    small = [
        tags((1, 1)),
        tags(image=ImageSettings(apt=("jq",))),
    ]
    assert all(changed[0] == base and changed[1] != project for changed in small)
    assert tags(image=ImageSettings(versions={"codex": "1"}, tools=("go",))) == (base, project)
    assert tags(image=ImageSettings(base="debian:13"))[0] != base


def test_a_failed_update_leaves_the_old_image_in_use(tags, tmp_path):
    before = tags()
    with pytest.raises(KeyboardInterrupt), next_generation(Home.under(tmp_path)):
        assert tags() != before
        raise KeyboardInterrupt
    assert tags() == before


def test_a_dockerfile_with_its_own_base_and_a_private_key_are_refused(tags, tmp_path):
    file = tmp_path / "file"
    file.write_text("from debian\n-----BEGIN CERTIFICATE PRIVATE KEY")
    for settings in (ImageSettings(dockerfile=file), ImageSettings(ca_certs=(file,))):
        with pytest.raises(UsageError, match=str(file)):
            tags(image=settings)


def test_an_agent_that_the_users_dockerfile_runs_is_in_the_image(tmp_path):
    file = tmp_path / "extra"
    file.write_text("# For codex\nRUN mkdir /etc/gemini && claude --version\n")
    recipe = recipe_for(
        Home.under(tmp_path), Settings(image=ImageSettings(dockerfile=file)), (0, 0)
    )
    assert recipe.project.arguments["NPM_PACKAGES"] == "@anthropic-ai/claude-code"

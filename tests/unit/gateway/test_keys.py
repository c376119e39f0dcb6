"""How each provider takes its key, and which commands may supply one."""

import functools

import pytest

from sandgate.base.errors import SandgateError
from sandgate.base.paths import Home
from sandgate.config.schema import Secret, Settings
from sandgate.gateway.credentials import keys, sources


@pytest.fixture
def key(tmp_path):
    def make(name, **options):
        settings = Settings(secrets={name: Secret(**options)})
        return keys.all_keys(Home.under(tmp_path), settings)[name]

    return make


@pytest.mark.parametrize(
    ("name", "line"),
    [
        ("anthropic", "x-api-key: k"),
        ("openai", "Authorization: Bearer k"),
        ("gemini", "x-goog-api-key: k"),
        ("github", "Authorization: Basic eC1hY2Nlc3MtdG9rZW46aw=="),
    ],
)
def test_each_providers_header(key, name, line):
    assert keys.provider_of(key(name)).credential(key(name), "k") == line


def test_the_github_token_fetches_and_pushes_only_if_set(key):
    objection, key = keys.BUILT_IN["github"].objection, functools.partial(key, repos=("o/r",))
    assert not objection(key("github"), "/o/r.git/info/refs?service=git-upload-pack")
    assert "push is not set" in objection(key("github"), "/o/r.git/git-receive-pack")
    assert not objection(key("github", push=True), "/o/r.git/git-receive-pack")
    assert "git's own" in objection(key("github", push=True), "/o/r/settings")


def test_a_command_that_an_agent_could_write_is_refused(tmp_path):
    assert sources.check_command(["sh", "/etc/key.sh"], [tmp_path])[1:] == ["/etc/key.sh"]
    with pytest.raises(SandgateError, match="where an agent's files can be"):
        sources.check_command(["sh", "-c", f"cat '{tmp_path}/key'"], [tmp_path])

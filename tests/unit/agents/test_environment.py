"""What each agent is given."""

import json
import os
import re
import tomllib
from pathlib import Path

import pytest
from support.machine import ROOT

from sandgate.agents import environment, registry
from sandgate.agents.base import Contribution
from sandgate.base.container_paths import AGENTS, FILES
from sandgate.base.paths import Home
from sandgate.config.loaded import LoadedSettings
from sandgate.config.schema import CustomAgent, McpServer, Secret, Settings
from sandgate.gateway.credentials import keys
from sandgate.gateway.credentials.key import PLACEHOLDER
from sandgate.workspace.model import Workspace
from sandgate.workspace.preferences import Preferences

AWKWARD = 'Say "é\\n" ${HOME}\n'
SETTINGS = Settings(
    secrets=dict.fromkeys(keys.BUILT_IN, Secret()),
    mcp={"inside": McpServer(command=("node", "a b.js")), "web": McpServer(url="http://h.test")},
    env={"WHO": "${AGENT_NAME} ${NOT_INSIDE}"},
    agents={
        "mine": CustomAgent(
            command=("mine", "--mcp=${SANDGATE_MCP_FILE}", "${HOME}"),
            env={"BASE": "${OPENAI_BASE_URL}"},
            files={".mine/RULES.md": "# Rules\n${SANDGATE_INSTRUCTIONS}"},
        )
    },
)


@pytest.fixture
def given(tmp_path):
    home = Home.under(tmp_path)
    ws = Workspace("p-1", "default", Path("/p"), Path("/c"), "main", 0, home=home)

    def make(name):
        agent, named = name and registry.get(SETTINGS, name), keys.all_keys(home, SETTINGS)
        options = {"inherited": {}, "instructions": AWKWARD, "host": os.environ}
        options["preferences"] = Preferences({"user.name": "A"})
        options["tools"] = Contribution()
        return environment.for_sandbox(ws, LoadedSettings(SETTINGS, {}), agent, named, **options)

    return make


def test_every_file_parses_and_every_link_leads_to_one(given):
    files, image = given(None).files, environment.for_image()
    parsers = {".json": json.loads, ".toml": tomllib.loads}
    parsed = {
        name: parsers[Path(name).suffix](text)
        for name, text in (files | image.image_files).items()
        if Path(name).suffix in parsers
    }
    assert parsed["codex-requirements.toml"]["additional_developer_instructions"] == AWKWARD
    server = parsed["codex.toml"]["mcp_servers"]["inside"]
    assert "HTTPS_PROXY" in server.pop("env_vars")
    assert server == {"command": "node", "args": ["a b.js"]}
    assert set(parsed["opencode.json"]["provider"]) == {
        *("anthropic", "openai", "google", "amazon-bedrock", "google-vertex", "openrouter", "local")
    }
    targets = {target for target in image.image_links.values() if not target.startswith(AGENTS)}
    assert targets <= {f"{FILES}/{name}" for name in files}


def test_only_claude_gets_its_key_as_a_token(given):
    claude, other = given("claude").variables, given("opencode").variables
    assert claude["ANTHROPIC_AUTH_TOKEN"] == other["ANTHROPIC_API_KEY"] == PLACEHOLDER
    assert "ANTHROPIC_API_KEY" not in claude and "CLAUDE_CONFIG_DIR" not in other


def test_templates_are_filled_once_and_only_from_the_sandbox(given, monkeypatch):
    monkeypatch.setenv("NOT_INSIDE", "the host's")
    mine, agent = given("mine"), registry.get(SETTINGS, "mine")
    assert mine.variables["WHO"] == mine.variables["AGENT_NAME"] + " ${NOT_INSIDE}"
    assert mine.variables["BASE"] == "http://127.0.0.1:7781/openai/v1"
    assert mine.files[Path(agent.home_links[".mine/RULES.md"]).name] == f"# Rules\n{AWKWARD}"
    assert agent.argv("-x", [], ask=False) == ["mine", f"--mcp={FILES}/mcp.json", "${HOME}", " -x"]
    assert "BASE" not in given("codex").variables


def test_the_agent_in_the_architecture_page_works_with_no_other_change(given, monkeypatch):
    page, module = (ROOT / "docs/architecture.md").read_text(), {}
    exec(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1], module)
    monkeypatch.setitem(registry.BUILT_IN, "qwen", module["AGENT"])
    assert "ANTHROPIC_MODEL" in given("qwen").variables.keys() - given("claude").variables.keys()
    assert registry.get(SETTINGS, "qwen").argv("go", [], ask=False)[-3:] == ["--yolo", "-p", "go"]

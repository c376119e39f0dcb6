"""An agent that the settings define."""

from __future__ import annotations

import json
from collections.abc import Sequence

from sandgate.agents.base import Agent, Briefing, Contribution
from sandgate.base.container_paths import FILES, INSTRUCTIONS_FILE, MCP_FILE
from sandgate.base.errors import UsageError
from sandgate.base.text import fill_in
from sandgate.config.schema import CustomAgent
from sandgate.gateway.credentials.key import Key

_PATHS = {"SANDGATE_INSTRUCTIONS_FILE": INSTRUCTIONS_FILE, "SANDGATE_MCP_FILE": MCP_FILE}


def _with_paths(words: tuple[str, ...]) -> list[str]:
    return [fill_in(word, _PATHS) for word in words]


class Custom(Agent):
    has_hooks_in_editor = False
    keeps_hosts_with_key = True  # The user has chosen them.

    def __init__(self, name: str, settings: CustomAgent) -> None:
        self.name = name
        self.package = settings.npm
        self.command = _with_paths(settings.command)
        self.unattended = _with_paths(settings.unattended)
        self.headless = _with_paths(settings.headless)
        self.resume = settings.resume
        self.acp = _with_paths(settings.acp)
        self.hosts = settings.allow
        self.keys = settings.keys
        self.state = [folder.rstrip("/") for folder in settings.state]
        self.login = settings.login
        self.device_login = settings.device_login
        self.callback = settings.callback
        self.credentials = settings.credentials
        self.login_fields = dict.fromkeys(settings.credentials or self.state)
        self.renewed_logins = ".*"
        self.imports = [path.rstrip("/") for path in settings.imports]

        texts = (*settings.env.values(), *settings.files.values())
        self.takes_model = any("${SANDGATE_MODEL}" in text for text in texts)

        self._variables = settings.env
        self._templates = {}
        links = {}
        for number, (path, template) in enumerate(settings.files.items()):
            file = f"agent-{number}-{path.rstrip('/').rpartition('/')[2]}"
            self._templates[file] = template
            links[path] = f"{FILES}/{file}"
        self.home_links = links

    def can_use(self, name: str, kind: str) -> bool:
        return name in self.keys

    def takes_unasked(self, key: Key) -> bool:
        return bool(key.meter)

    def argv(
        self, prompt: str | None, extra: Sequence[str], *, ask: bool, resume: bool = False
    ) -> list[str]:
        if not self.command:
            raise UsageError(
                f"{self.name} runs only in an editor", f"set agents.{self.name}.command"
            )
        return super().argv(prompt, extra, ask=ask, resume=resume)

    def acp_argv(self, extra: Sequence[str], *, ask: bool) -> list[str]:
        return [*self.acp, *extra]  # The setting is a whole command.

    def contribute(self, briefing: Briefing) -> Contribution:
        values = {
            **briefing.variables,
            **_PATHS,
            "SANDGATE_MODEL": briefing.model.name,
            "SANDGATE_PROVIDER": briefing.model.key.name if briefing.model.key else "",
            "SANDGATE_INSTRUCTIONS": briefing.instructions,
            "SANDGATE_MCP_SERVERS": json.dumps(briefing.mcp_servers()),
        }
        return Contribution(
            files={file: fill_in(text, values) for file, text in self._templates.items()},
            variables={name: fill_in(text, values) for name, text in self._variables.items()},
        )

"""Runs `kubectl`, through which every request to a cluster goes.

Using the user's own `kubectl` means that their contexts and login plug-ins work.
"""

from __future__ import annotations

import json
import os
import re
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from sandgate.base import process
from sandgate.base.errors import EngineError, EngineRefusal
from sandgate.base.process import Result
from sandgate.base.serialization import Json
from sandgate.config.endpoint import Cluster

_TIMEOUT = 300
_REFUSAL = re.compile(r"Error from server|is invalid:|are invalid:", re.IGNORECASE)
_HINTS = {
    "exceeded quota": "free some of the namespace's quota: see `sandgate ls`, or lower `limits`",
    "must specify": "the namespace's quota asks for a resource that Sandgate does not set",
    "cannot (get|list|create|delete|patch) resource": (
        "ask for Sandgate's Role there, which docs/kubernetes-role.yaml has"
    ),
    r"namespaces? \S+ not found": "make it, or correct engine.kubernetes.namespace",
    "RuntimeClass": "set `runtime` to one of the cluster's runtime classes, or remove it",
}


class ClusterRefused(EngineRefusal):
    def __init__(self, said: str) -> None:
        reason = re.sub(r'Error from server( \(\w+\))?: (error when creating "STDIN": )?', "", said)
        hint = next((hint for sign, hint in _HINTS.items() if re.search(sign, said)), "")
        super().__init__(f"the cluster refused: {reason}", hint or "run `sandgate doctor`")
        self.by_admission = bool(
            re.search("PodSecurity|denied (the )?request|context constraint", said)
        )


def program() -> str:
    found = shutil.which("kubectl")
    if not found or not os.path.isabs(found):
        raise EngineError("`engine.kubernetes` needs the `kubectl` program", "install it")
    return found


def error_message(result: Result) -> str:
    """kubectl's error message, without its warnings and the log lines of its retries."""
    lines = result.message.splitlines()
    return " ".join(line for line in lines if not re.match(r"[EWI]\d{4} |Warning: ", line))


def attempt(argv: Sequence[str], stdin: process.Input = b"", logged_as: str = "") -> Result:
    """Run kubectl, and return its result even if it fails.

    `logged_as` is logged in place of the command, whose arguments may hold a password.
    """
    return process.run(
        argv, env=os.environ, cwd=Path("/"), stdin=stdin, timeout=_TIMEOUT, logged_as=logged_as
    )


class Kubectl:
    def __init__(self, cluster: Cluster) -> None:
        self._context = cluster.context
        self._namespace = cluster.namespace

    def command(self, *words: str) -> list[str]:
        return [program(), f"--context={self._context}", f"--namespace={self._namespace}", *words]

    def attempt(self, *words: str, stdin: process.Input = b"") -> Result:
        return attempt(self.command(*words), stdin, f"kubectl {' '.join(words[:2])}")

    def failure(self, result: Result) -> EngineError:
        said = error_message(result)
        if _REFUSAL.search(said):
            return ClusterRefused(said)
        return EngineError(
            f"cannot reach the cluster '{self._context}': {said}",
            f"check that `kubectl --context {self._context} get pods` works, with no prompt",
        )

    def run(self, *words: str, stdin: process.Input = b"") -> bytes:
        result = self.attempt(*words, stdin=stdin)
        if result.code:
            raise self.failure(result)
        return result.out

    def ask(self, *words: str, stdin: process.Input = b"") -> Any:
        """Run kubectl and parse its JSON. None if `--ignore-not-found` made it print nothing."""
        answer = self.run(*words, "--output=json", "--request-timeout=60s", stdin=stdin)
        return json.loads(answer) if answer.strip() else None

    def find(self, kind: str, name: str) -> Json | None:
        found: Json | None = self.ask("get", kind, name, "--ignore-not-found")
        return found

    def every(self, kind: str, selector: str = "") -> list[Json]:
        return list(self.ask("get", kind, f"--selector={selector}")["items"])

    def create(self, manifest: Json) -> Json:
        # Validation would make kubectl download every schema.
        words = ("create", "--filename=-", "--validate=false")
        return dict(self.ask(*words, stdin=json.dumps(manifest).encode()))

    def ensure(self, manifest: Json) -> Json:
        """Create the object and return it. If one of that name exists, return that unchanged."""
        name = manifest["metadata"]["name"]
        try:
            return self.find(manifest["kind"], name) or self.create(manifest)
        except ClusterRefused:
            made_meanwhile = self.find(manifest["kind"], name)
            if not made_meanwhile:
                raise
            return made_meanwhile

    def delete(self, kind: str, *which: str, wait: bool = True) -> None:
        """Delete objects. It is no error if they are gone already."""
        options = ("--ignore-not-found", f"--wait={str(wait).lower()}", "--timeout=120s")
        self.run("delete", kind, *which, *options)

    def exec_words(
        self, pod: str, container: str, argv: Sequence[str], *, stdin: bool
    ) -> list[str]:
        return [
            "exec",
            pod,
            f"--container={container}",
            *(["--stdin"] if stdin else []),
            "--",
            *argv,
        ]

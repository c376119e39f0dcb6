"""Runs `pull` for one workspace or for all, and says what came of it.

The code that tells an agent is imported only at a conflict, since it is slow to load.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from msgspec import Struct, structs

from sandgate.base.errors import SandgateError
from sandgate.base.serialization import Json
from sandgate.base.text import count
from sandgate.cli import output
from sandgate.cli.output import console, say
from sandgate.cli.show_commits import in_gits_words
from sandgate.git.merges import Conflict
from sandgate.operations.commits.pull import pull
from sandgate.operations.context import Context
from sandgate.workspace.model import Workspace

if TYPE_CHECKING:
    from sandgate.operations.steering.tell import Told


class _Begun(Struct, frozen=True):
    result: Json
    awaited: Told | None = (
        None  # The prompt to resolve a conflict, if its turn is to be waited for.
    )


class Puller(Struct, frozen=True):
    context: Context
    resolves: bool
    waits: bool
    as_json: bool

    def _pull(self, ws: Workspace, branch: str | None, label: str) -> Json:
        pulled, base = pull(self.context, ws, branch), branch or ws.base
        if pulled.how == "up-to-date":
            say(f"The sandbox is up to date with {base}.", label)
        else:
            how = in_gits_words(pulled.how)
            say(f"Pulled {count(pulled.commits, 'commit')} from {base} ({how}).", label)
        return structs.asdict(pulled) | {"base": base}

    def _begin(self, ws: Workspace, branch: str | None, label: str = "") -> _Begun:
        try:
            return _Begun(self._pull(ws, branch, label))
        except Conflict as conflict:
            if not self.resolves:
                raise
            from sandgate.cli import show_told
            from sandgate.operations.steering import resolve, tell

            told = resolve.hand_over(self.context, ws, conflict)
            say(
                f"{conflict.cause[0].upper()}{conflict.cause[1:]}. The agent is to resolve that.",
                label,
            )
            result = {"how": "handed-over", "base": told.ws.base, "conflicts": conflict.paths}
            result |= show_told.announce(told, waits=self.waits)
            return _Begun(
                result, told if self.waits and told.delivery is not tell.Delivery.TYPED else None
            )

    def _finish(self, begun: _Begun, label: str = "") -> Json:
        """After the agent's turn, a second pull shows whether it has resolved the conflict."""
        told = begun.awaited
        if not told:
            return begun.result
        from sandgate.cli import show_told

        show_told.follow(self.context, told, as_json=self.as_json, named=bool(label))
        try:
            return begun.result | self._pull(told.ws.reread(), None, label) | {"how": "resolved"}
        except SandgateError as error:
            error.cause = f"{told.agent} has not resolved the conflict: {error.cause}"
            raise

    def pull_one(self, ws: Workspace, branch: str | None) -> None:
        result = self._finish(self._begin(ws, branch))
        if self.as_json:
            output.show_json(result)

    def pull_every(self) -> int:
        """Every agent gets its conflict before any is waited for. Returns the exit code."""
        begun: dict[str, _Begun] = {}
        results: dict[str, Json] = {}

        def fail(name: str, error: SandgateError) -> None:
            console.warn(f"passed over {name}: {error.summary}")
            conflicts = error.paths if isinstance(error, Conflict) else []
            results[name] = {"passed_over": error.cause, "conflicts": conflicts}

        for name in (ws.name for ws in self.context.project_workspaces()):
            try:
                begun[name] = self._begin(self.context.workspace(name), None, f"{name}: ")
            except SandgateError as error:
                fail(name, error)
        for name, each in begun.items():
            try:
                results[name] = self._finish(each, f"{name}: ") | {"passed_over": None}
            except SandgateError as error:
                fail(name, error)
        if not results:
            say("This project has no workspace yet.")
        if self.as_json:
            listed = [{"workspace": name, **results[name]} for name in sorted(results)]
            output.show_json({"workspaces": listed})
        return 1 if any(result["passed_over"] for result in results.values()) else 0

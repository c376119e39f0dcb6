"""Runs `pull` for one workspace or for all, and says what came of it.

The code that tells an agent is imported only at a conflict, since it is slow to load.
"""

from __future__ import annotations

from collections.abc import Sequence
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
    # The workspace with the prompt to resolve its conflict, if that turn is to be waited for.
    awaited: tuple[Workspace, Told] | None = None


def _as_json(repositories: Sequence[Workspace], results: Sequence[Json | SandgateError]) -> Json:
    own, *others = (result for result in results if isinstance(result, dict))
    pairs = zip(repositories[1:], others, strict=True)
    members = [{"project": each.original.name, **result} for each, result in pairs]
    return own | {"with": members} if members else own


def _passed_over(ws: Workspace, error: SandgateError) -> Json:
    conflicts = [ws.prefix + path for path in error.paths] if isinstance(error, Conflict) else []
    return {"passed_over": ws.named(error.cause), "conflicts": conflicts}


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
            result = {"how": "handed-over", "base": ws.reread().base, "conflicts": conflict.paths}
            result |= show_told.announce(told, waits=self.waits)
            return _Begun(
                result,
                (ws, told) if self.waits and told.delivery is not tell.Delivery.TYPED else None,
            )

    def _finish(self, begun: _Begun, label: str = "") -> Json:
        """After the agent's turn, a second pull shows whether it has resolved the conflict."""
        if not begun.awaited:
            return begun.result
        ws, told = begun.awaited
        from sandgate.cli import show_told

        show_told.follow(self.context, told, as_json=self.as_json, named=bool(label))
        try:
            return begun.result | self._pull(ws.reread(), None, label) | {"how": "resolved"}
        except SandgateError as error:
            error.cause = f"{told.agent} has not resolved the conflict: {error.cause}"
            raise

    def _attempt_each(
        self, labelled: Sequence[tuple[Workspace, str]], branch: str | None = None
    ) -> list[Json | SandgateError]:
        """Every agent gets its conflict before any is waited for. `branch` is for the first."""
        begun: list[_Begun | SandgateError] = []
        for ws, label in labelled:
            try:
                found = self.context.repository(ws.slug) if label else ws
                begun.append(self._begin(found, None if begun else branch, label))
            except SandgateError as error:
                begun.append(error)
        results: list[Json | SandgateError] = []
        for each, (_, label) in zip(begun, labelled, strict=True):
            try:
                results.append(self._finish(each, label) if isinstance(each, _Begun) else each)
            except SandgateError as error:
                results.append(error)
        return results

    def pull_one(self, ws: Workspace, branch: str | None) -> None:
        """A conflict in one of its repositories does not hold the others up."""
        every = ws.repositories()
        labelled = [(each, f"{each.original.name}: " if every[1:] else "") for each in every]
        results = self._attempt_each(labelled, branch)
        failures = [
            (each, r)
            for each, r in zip(every, results, strict=True)
            if isinstance(r, SandgateError)
        ]
        for each, error in failures:
            error.cause = each.named(error.cause)
        for _, error in failures[1:]:
            console.warn(error.summary)
        if failures:
            raise failures[0][1]
        if self.as_json:
            output.show_json(_as_json(every, results))

    def pull_every(self) -> int:
        """Returns the exit code."""
        groups = [ws.repositories() for ws in self.context.project_workspaces()]
        labelled = [
            (
                each,
                f"{group[0].name}: "
                if each is group[0]
                else f"{group[0].name}, {each.original.name}: ",
            )
            for group in groups
            for each in group
        ]
        attempts, listed = iter(self._attempt_each(labelled)), []
        for group in groups:
            name, results = group[0].name, [next(attempts) for _ in group]
            pairs = zip(group, results, strict=True)
            errors = [(each, error) for each, error in pairs if isinstance(error, SandgateError)]
            for each, error in errors:
                console.warn(f"passed over {name}: {each.named(error.summary)}")
            found = (
                _passed_over(*errors[0])
                if errors
                else _as_json(group, results) | {"passed_over": None}
            )
            listed.append({"workspace": name, **found})
        if not listed:
            say("This project has no workspace yet.")
        if self.as_json:
            output.show_json({"workspaces": sorted(listed, key=lambda each: each["workspace"])})
        return 1 if any(each["passed_over"] for each in listed) else 0

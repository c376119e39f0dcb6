"""Makes the member workspaces of a workspace whose settings have `with`."""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from msgspec import structs

from sandgate.base.errors import UsageError
from sandgate.base.paths import abbreviated, digest
from sandgate.base.report import Reporter
from sandgate.config import members
from sandgate.config.load import load
from sandgate.config.policy import ceilings, holding
from sandgate.config.schema import Settings
from sandgate.workspace import lookup
from sandgate.workspace.lifecycle import create
from sandgate.workspace.model import DEFAULT, Lead, Workspace
from sandgate.workspace.original import Original


def _refusal(folder: Path, why: str) -> UsageError:
    return UsageError(
        f"`with` names {abbreviated(folder)}, which {why}",
        "correct that in .sandgate.yaml, and run `sandgate trust`",
    )


def _tracks(outer: Original, inner: Path) -> bool:
    """The agent would then get the inner one's files twice, once without its `hide`."""
    if not inner.is_relative_to(outer.path):
        return False
    below = inner.relative_to(outer.path)
    places = {each.as_posix() for each in (below, *below.parents)}
    tracked = outer.git.fields("ls-files", "-z")
    return any(path in places or path.startswith(f"{below.as_posix()}/") for path in tracked)


def _checked(lead: Workspace, folders: Sequence[Path]) -> list[Original]:
    """The repositories in these folders. Raises unless they can all be beside the lead's."""
    found, clones = [Original.of(lead)], [ws.clone for ws in lookup.recorded(lead.home)]
    for folder in folders:
        if any(map(folder.is_relative_to, clones)):
            raise _refusal(folder, "is a sandbox clone")
        if not (folder / ".git").exists():
            why = "is not the root of a git repository" if folder.exists() else "does not exist"
            raise _refusal(folder, why)
        original = Original(folder)
        for other in found:
            if other.common == original.common:
                raise _refusal(folder, f"is the same repository as {abbreviated(other.path)}")
            if other.path.name == folder.name:
                raise _refusal(folder, f"has the same name as {abbreviated(other.path)}")
            if _tracks(other, folder) or _tracks(original, other.path):
                why = f"shares its files with {abbreviated(other.path)}, as a submodule does"
                raise _refusal(folder, why)
        found.append(original)
    return found[1:]


def name_for(lead: Workspace, original: Path) -> str:
    """A member is named after its lead, so that its own project's `ls` tells whose it is."""
    label = lead.original.name if lead.name == DEFAULT else f"{lead.original.name}-{lead.name}"
    name = "-".join(re.findall(r"[a-z0-9]+", label.lower()))[:33].rstrip("-") or "with"
    holder = lookup.find(lead.home, original, name)
    is_taken = name == DEFAULT or (holder and holder.sandbox.folder != lead.paths.folder)
    return f"{name}-{digest(lead.slug, 6)}" if is_taken else name


def make(
    lead: Workspace,
    original: Original,
    settings: Settings,
    recipe: create.NewWorkspace,
    reporter: Reporter,
) -> Workspace:
    """The lead's record names the member first, so that a crash cannot leave one astray."""
    slug = lookup.slug_for(lead.home, original.path, recipe.name)
    lead.save(members=tuple(dict.fromkeys([*lead.reread().members, slug])))
    recipe = structs.replace(recipe, lead=Lead(lead.slug, lead.name))
    return create.create(lead.home, original, settings, recipe, reporter)


def wanted(lead: Workspace, settings: Settings) -> list[Path]:
    return [] if lead.scratch or lead.lead else members.resolved(lead.original, settings.with_)


def make_missing(lead: Workspace, settings: Settings, reporter: Reporter) -> Workspace:
    """Returns the lead. Its sandbox must be stopped, and the caller must keep it so."""
    present, folders = [each.original for each in lead.read_members()], wanted(lead, settings)
    if set(folders) <= set(present):
        return lead
    for original in _checked(lead, folders):
        if original.path not in present:
            recipe = create.NewWorkspace(name_for(lead, original.path))
            member = make(lead, original, load(lead.home, original.path).settings, recipe, reporter)
            reporter.tell(f"Made the sandbox clone {abbreviated(member.clone)}")
    return lead.reread()


def require_all_named(lead: Workspace, settings: Settings) -> None:
    """Refuse to give an agent a repository that the settings have taken away."""
    folders = wanted(lead, settings)
    for member in [] if lead.scratch else lead.read_members():
        if member.original not in folders:
            permits = partial(holding.permits_member, folder=member.original)
            if ceiling := ceilings.forbidding(settings.ceilings, permits):
                error = ceilings.refusal(ceiling, f"{abbreviated(member.original)} in this sandbox")
                error.hint = f"`sandgate rm{member.flag}` takes it out"
                raise error
            raise UsageError(
                f"the sandbox has {abbreviated(member.original)}, which `with` no longer gives it",
                f"`sandgate rm{member.flag}` takes it out; or name it there again, and run"
                " `sandgate trust`",
            )

"""Finds committed files that no `hide` pattern covers, but whose content is a secret.

Many are only test fixtures, so the user is asked whether the agent may read them.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from sandgate.base.report import Reporter
from sandgate.base.text import list_briefly, printable
from sandgate.config import load, trust
from sandgate.config.globs import Globs, is_exception
from sandgate.config.schema import DEFAULT_HIDE
from sandgate.git import objects
from sandgate.git.commands import HostGit
from sandgate.git.objects import GITLINK, LINK, Change
from sandgate.workspace import secret_content
from sandgate.workspace.model import Workspace
from sandgate.workspace.original import Original

_MAX_SCANNED = 16 * 1024**2


def _holding_secrets(git: HostGit, changes: Iterable[Change], hide: Sequence[str]) -> list[str]:
    """The paths to which `changes` write a secret, among those that `hide` does not mention."""
    if not set(DEFAULT_HIDE) & set(hide):  # The user has turned the default hiding of secrets off.
        return []
    written = {(c.path, c.new.id) for c in changes if c.new and c.new.mode not in (GITLINK, LINK)}
    paths = _undecided(filter(secret_content.is_candidate, {path for path, _ in written}), hide)
    versions = sorted((path, blob) for path, blob in written if path in paths)
    sizes = objects.measure(git, (blob for _, blob in versions))
    found = {path for path, blob in versions if sizes.get(blob, ("", 0))[1] > _MAX_SCANNED}
    versions = [(path, blob) for path, blob in versions if blob in sizes and path not in found]
    contents = objects.contents(git, (blob for _, blob in versions))
    for (path, _), (_, content) in zip(versions, contents, strict=True):
        if path not in found and secret_content.holds_secret(path, content):
            found.add(path)
    return sorted(found)


def _question(paths: Sequence[str]) -> str:
    if len(paths) == 1:
        return f"{printable(paths[0])} seems to hold a secret. Is it a fixture that the agent may read?"
    return (
        f"These files seem to hold secrets: {list_briefly(paths, 30)}. Are they all fixtures that the"
        " agent may read?"
    )


def ask_about(ws: Workspace, paths: Iterable[str], reporter: Reporter) -> dict[str, bool]:
    """Asks one question about the paths that are new to the project. Returns every answer so far."""
    known = (trust.read(ws.home, ws.original) or trust.Trust()).secret_files
    new = sorted({*paths} - {*known})
    if not new or not reporter.can_ask():
        return known
    answers = dict.fromkeys(new, reporter.agrees(_question(new)))
    with trust.editing(ws.home, ws.original) as record:
        record.secret_files = record.secret_files | answers
    return known | answers


def hidden_by_default(ws: Workspace, paths: Iterable[str], hide: Sequence[str]) -> list[str]:
    """The hidden `paths` that the original still tracks, and that no settings file names."""
    hidden = list(filter(Globs(hide).__contains__, paths))
    if not hidden:
        return []
    written = load.written_hide(ws.home, ws.original)
    tracked = set(Original.of(ws).git.fields("ls-files", "-z"))
    return sorted(path for path in hidden if path in tracked and path not in written)


def _undecided(paths: Iterable[str], hide: Sequence[str]) -> set[str]:
    """The paths that `hide` neither hides nor exempts."""
    decided = Globs(pattern[1:] if is_exception(pattern) else pattern for pattern in hide)
    return {path for path in paths if path not in decided}


def _not_allowed(
    ws: Workspace, found: list[str], reporter: Reporter, also_asked: Sequence[str] = ()
) -> list[str]:
    """The paths in `found` that the user has not allowed the agent to read.

    The user is asked about each path once for the project. If nobody can be asked, the path stays
    hidden.
    """
    answers = ask_about(ws, [*found, *also_asked], reporter) if found or also_asked else {}
    return [path for path in found if not answers.get(path)]


def to_hide(
    ws: Workspace,
    git: HostGit,
    changes: Iterable[Change],
    hide: Sequence[str],
    reporter: Reporter,
    also_asked: Sequence[str] = (),
) -> list[str]:
    """`also_asked` are hidden paths to put in the same question."""
    return _not_allowed(ws, _holding_secrets(git, changes, hide), reporter, also_asked)


def copies_to_hide(
    ws: Workspace, copies: Iterable[str], hide: Sequence[str], reporter: Reporter
) -> list[str]:
    """Which of `copies`, files with the same content as a hidden file, must be hidden too.

    A template such as .env.example is exempt, since the hidden file was probably copied from it.
    """
    found = _undecided((path for path in copies if not secret_content.is_template(path)), hide)
    return _not_allowed(ws, sorted(found), reporter)

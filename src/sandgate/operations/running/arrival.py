"""What a command checks once it is in the sandbox, about the folder that it starts in."""

from __future__ import annotations

from sandgate.base.errors import UsageError
from sandgate.operations.context import Context
from sandgate.sandbox.client.session import Session


def check_tools(context: Context, session: Session) -> None:
    """A sandbox gets its tools as it starts, which may have been for another folder."""
    from sandgate.images.toolchains.choice import choose  # A plain `exec` needs no settings.

    wanted = choose(context.settings_for(session.ws), session.folder).tools
    lacking = [str(each) for each in wanted if str(each) not in session.info.tools_asked_for]
    if lacking:
        context.reporter.warn(
            f"the sandbox was started without {', '.join(lacking)};"
            f" run `sandgate stop{session.ws.flag}`, and then this command again"
        )


def check_folder(context: Context, session: Session, *, or_root: bool = False) -> None:
    """A command that was meant for one folder must not run in another. A shell may."""
    ws, folder = session.ws, session.folder
    if not folder:
        return
    if session.control.run(["test", "-d", f"{ws.inside}/{folder}"]).code == 0:
        check_tools(context, session)
    elif or_root:
        context.reporter.warn(f"the sandbox has no folder {folder}, so this starts at its root")
        session.folder = ""
    else:
        raise UsageError(
            f"the sandbox has no folder {folder}",
            f"commit a file in it and run `agent-pull{ws.flag}`, or pass --no-here",
        )

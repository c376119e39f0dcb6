"""The steps after a sandbox has started. The first command that needs one takes it."""

from __future__ import annotations

import pickle

from sandgate.config.load import Loaded
from sandgate.launcher.session import Session
from sandgate.launcher.start import services
from sandgate.launcher.start.request import StartRequest
from sandgate.protocol import control
from sandgate.report import Reporter


def _needs_furnishing(session: Session, loaded: Loaded) -> bool:
    ws, settings = session.ws, loaded.settings
    has_more = ws.home.downloads_of(ws.original).exists() and not ws.paths.has_downloads.exists()
    return bool(settings.setup or settings.copy or has_more)


def complete(session: Session, loaded: Loaded, request: StartRequest, reporter: Reporter) -> None:
    """Callers hold the start lock."""
    ws, due = session.ws, request.steps.intersection(session.info.steps_left)
    is_untouched = ws.paths.untouched.exists()
    ws.paths.untouched.unlink(missing_ok=True)
    if control.SERVICES in due:
        reply = session.ask(control.AskPlan())
        assert isinstance(reply, control.PickledPlan)
        services.start(pickle.loads(bytes.fromhex(reply.content)), session.control, reporter)
        session.ask(control.StepTaken(control.SERVICES))
    if control.SETUP in due:
        if _needs_furnishing(session, loaded):
            from sandgate.launcher.start import furnishing  # It loads all that a pull needs.

            furnishing.furnish(
                session, loaded.settings, reporter, rescue=request.rescue, is_untouched=is_untouched
            )
        session.ask(control.StepTaken(control.SETUP))

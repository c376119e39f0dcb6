"""The certificates that Sandgate trusts besides the usual ones, on the host and in its images."""

from __future__ import annotations

import functools
import time
from pathlib import Path

from sandgate.base import system
from sandgate.base.paths import Home, digest
from sandgate.config.schema import Settings

_RECHECK_AFTER = 3600  # Seconds. Each certificate takes a call to judge, so its verdict is kept.


@functools.cache
def _from_keychain(folder: Path) -> list[Path]:
    found = []
    for text in sorted(system.keychain_certificates()):
        folder.mkdir(parents=True, exist_ok=True)
        file = folder / f"{digest(text, 16)}.crt"
        verdict = file.with_suffix(".verdict")
        if not verdict.exists() or time.time() - verdict.stat().st_mtime > _RECHECK_AFTER:
            if not file.exists():
                file.write_text(text)
            verdict.write_text("trusted" if system.keychain_trusts(file) else "untrusted")
        if verdict.read_text() == "trusted":
            found.append(file)
    return found


def extra(home: Home, settings: Settings) -> list[Path]:
    """Those of `image.ca_certs`, and those that only a Mac's keychain has."""
    return [*settings.image.ca_certs, *_from_keychain(home.state / "keychain")]

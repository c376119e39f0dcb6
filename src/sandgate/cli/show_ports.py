"""Lines about the ports in a sandbox, each with the command that joins one to the host. Pure."""

from __future__ import annotations

from collections.abc import Sequence

from sandgate.base.text import list_briefly


def _listed(ports: Sequence[int]) -> str:
    return list_briefly([str(port) for port in ports])


def served(ports: Sequence[int], flag: str) -> str:
    if not ports:
        return ""
    return f"{_listed(ports)}; `sandgate net publish {ports[0]}{flag}` opens it to your browser"


def wanted_from_host(ports: Sequence[int], flag: str) -> str:
    if not ports:
        return ""
    return (
        f"localhost:{_listed(ports)}, which is open on your machine but not inside;"
        f" `sandgate net forward {ports[0]}{flag}` lets the sandbox reach it"
    )

"""BuildKit keeps an image's layers after the image is removed. This frees those of Sandgate's."""

from __future__ import annotations

from collections.abc import Sequence

from sandgate.backends.docker.api import Api, EngineRefused
from sandgate.base import logs
from sandgate.base.serialization import Json

_OUR_STEP = " /opt/sandgate/"  # Each of Sandgate's layers runs a script from this folder.


def unused(records: Sequence[Json]) -> list[str]:
    """The IDs of Sandgate's steps, and of steps on top of them, that no image or build needs."""
    by_id = {record["ID"]: record for record in records}

    def is_ours(record: Json) -> bool:
        # Docker has written this key with a space in front.
        parents = record.get("Parents") or record.get(" Parents") or ()
        return _OUR_STEP in record["Description"] or any(
            is_ours(by_id[parent]) for parent in parents if parent in by_id
        )

    free = (record for record in records if not (record["Shared"] or record["InUse"]))
    return [record["ID"] for record in free if is_ours(record)]


def drop_unused(api: Api) -> None:
    with logs.ignoring(EngineRefused):
        # Later versions of the API arrange this answer differently.
        records = api.call("GET", "/v1.44/system/df", type="build-cache").get("BuildCache")
        ids = unused(records or ())
        if ids:
            api.call("POST", "/build/prune", filters={"id": [f"^({'|'.join(ids)})$"]})

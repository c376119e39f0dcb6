"""Gets an image to a cluster's nodes: pushed from the user's engine, or ready-made."""

from __future__ import annotations

import os
from collections.abc import Sequence

from msgspec import Struct, structs

from sandgate.backends.base import Backend, Image, StartProgress
from sandgate.backends.kubernetes import manifests, names, pod_status, starting
from sandgate.backends.kubernetes.kubectl import Kubectl
from sandgate.backends.spec import OWNER_LABEL
from sandgate.base import locks, serialization, storage
from sandgate.base.errors import UsageError
from sandgate.base.paths import Home
from sandgate.base.report import Reporter
from sandgate.config.endpoint import Cluster
from sandgate.images.addons import Addon, Installed
from sandgate.images.bundle import CONTENTS_FILE, Bundle, programs_digest

_KEPT_IMAGES = 100


class ImageContents(Struct):
    """The description that Sandgate stores inside each image that it pushes, in CONTENTS_FILE."""

    programs: str
    image: Image
    addons: dict[str, Installed]  # By name.


class _Pushed(Struct):
    by_name: dict[str, str] = {}


class _ReadyMade(Struct):
    by_name: dict[str, ImageContents] = {}


def push(
    home: Home,
    builder: Backend,
    repository: str,
    image: Image,
    addons: Sequence[Addon],
    reporter: Reporter,
    *,
    afresh: bool,
) -> str:
    installed = {
        addon.name: found for addon in addons if (found := builder.find_addon(home, addon))
    }
    contents = serialization.encode(ImageContents(programs_digest(), image, installed))
    present = [addon for addon in addons if addon.name in installed]
    bundle = Bundle(image.tag, image.id, present, contents, {OWNER_LABEL: home.owner})
    key = f"{repository}:{bundle.name}"

    def already_pushed() -> dict[str, str]:
        return (storage.read_unless_damaged(home.pushed_images, _Pushed) or _Pushed()).by_name

    if afresh or key not in already_pushed():
        home.make(home.locks)
        with locks.hold_and_remove(home.image_lock, locks.Rank.IMAGE):
            if (
                afresh or key not in already_pushed()
            ):  # Another command may have pushed it meanwhile.
                recent = dict(list(already_pushed().items())[-_KEPT_IMAGES:])
                recent[key] = builder.push_bundle(bundle, repository, reporter)
                storage.write(home.pushed_images, _Pushed(recent))
    return already_pushed()[key]


def _read_from_pod(home: Home, cluster: Cluster, image: str) -> ImageContents:
    """Read the image's description in a pod, since the user may have no login to its registry."""
    kubectl, name = Kubectl(cluster), f"sandgate-facts-{os.urandom(6).hex()}"
    argv = ["sh", "-c", f"cat {CONTENTS_FILE} || true"]
    helper = manifests.helper(
        manifests.Placement(cluster, image), name, {OWNER_LABEL: home.owner}, argv
    )
    try:
        starting.wait_for(
            kubectl, kubectl.create(helper), pod_status.has_ended, cluster.timeout, StartProgress()
        )
        found: ImageContents = serialization.decode(kubectl.run("logs", name), ImageContents)
    except serialization.MALFORMED:
        raise UsageError(
            f"{image} is not an image that Sandgate has pushed",
            "make one with `sandgate build` and engine.kubernetes.registry; `image.base` is for your own",
        ) from None
    finally:
        kubectl.delete("pod", names.valid_name(name), wait=False)
    return found


def ready_made(home: Home, cluster: Cluster, reporter: Reporter, *, afresh: bool) -> ImageContents:
    image = cluster.image
    assert image
    home.make(home.locks)
    with locks.hold_and_remove(home.image_lock, locks.Rank.IMAGE):
        known = (
            storage.read_unless_damaged(home.ready_made_images, _ReadyMade) or _ReadyMade()
        ).by_name
        if afresh or image not in known or known[image].programs != programs_digest():
            with reporter.progress(f"Having a node pull {image}"):
                known[image] = _read_from_pod(home, cluster, image)
            storage.write(
                home.ready_made_images, _ReadyMade(dict(list(known.items())[-_KEPT_IMAGES:]))
            )
    found = known[image]
    if found.programs != programs_digest():
        raise UsageError(
            f"{image} was made by another version of Sandgate",
            "make a new one with `sandgate build` and engine.kubernetes.registry",
        )
    return structs.replace(found, image=structs.replace(found.image, tag=image))

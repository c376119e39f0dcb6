"""Maps the user and group ids of inner containers to ids of the engine's container. Pure."""

# Where the engine's container has all of the host's ids, inner ids are mapped to this range, which
# belongs to no account and to no range in /etc/subuid.
UNUSED = range(0x7000_0000, 0x7010_0000)


def id_map(own: int, available: list[range]) -> list[tuple[int, int, int]]:
    """The rows of a uid_map or gid_map: an inner id, an outer id and a count.

    Inner root is mapped to the outer id `own`. No inner id is mapped to outer root.
    """
    has_every_id = any(UNUSED[-1] in ids for ids in available)
    wanted = UNUSED if has_every_id else range(1, UNUSED.stop)
    rows, inner = [(0, own, 1)], 1
    for ids in available:
        start, stop = max(ids.start, wanted.start), min(ids.stop, wanted.stop)
        for part in (range(start, min(stop, own)), range(max(start, own + 1), stop)):
            if part:
                rows.append((inner, part.start, len(part)))
                inner += len(part)
    return rows

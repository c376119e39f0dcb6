"""Which ids of the engine's container stand for those of inner containers. Pure."""

# On a host with every id, these belong to no account, and to no range in /etc/subuid.
UNUSED = range(0x7000_0000, 0x7010_0000)


def id_map(own: int, available: list[range]) -> list[tuple[int, int, int]]:
    """Rows of an inner id, an outer id and a count. Inner root is `own`, and no id is outer root."""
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

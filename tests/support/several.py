"""A project with a second repository, `../api`, under `with`."""

from sandgate.workspace import lookup

BOTH = (
    "echo client >client; git add client; git commit -qm 'agent client';"
    " cd ../api; echo server >server; git add server; git commit -qm 'agent server'"
)


def add_repository(world, name, files=None):
    folder = world.repo.parent / name
    folder.mkdir()
    world.git("init", "-q", cwd=folder)
    world.commit(files or {"README": f"{name}\n"}, "first", folder)
    return folder


def trust(world, text, folder=None):
    world.commit({".sandgate.yaml": f"{text}\n"}, "settings", folder)
    world.sg("trust", "--yes", cwd=folder)


def join(world, files=None):
    """The world gets `api`, the folder of the second original."""
    world.api = add_repository(world, "api", files)
    trust(world, "with: [../api]")
    return world


def member(world, lead=None):
    (found,) = world.workspace(lead).read_members()
    return found


def slugs(world):
    return [ws.slug for ws in lookup.recorded(world.home)]


def heads(world):
    return world.head(), world.head(world.api)

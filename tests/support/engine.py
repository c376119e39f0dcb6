"""The tests' own view of the engine, beside the one that Sandgate has."""

from sandgate.backends.docker import containers, output, replies
from sandgate.backends.docker.api import Api
from sandgate.config.schema import Settings
from sandgate.images.recipe import recipe_for


def image_tags(home, user):
    """Of the base and of the project's layer, with the default settings."""
    recipe = recipe_for(home, Settings(), user)
    return recipe.base.tag, recipe.project.tag


class Engine(Api):
    def labelled(self, kind, labels):
        filters = containers.label_filter(labels)
        if kind == "volumes":
            listed = self.call("GET", "/volumes", filters=filters)["Volumes"] or []
        else:
            listed = self.call("GET", "/containers/json", filters=filters, all=1)
        return [found for found in listed if replies.has_labels(found, labels)]

    def execute(self, container, argv):
        """Returns its stdout and stderr."""
        request = {"Cmd": argv, "AttachStdout": True, "AttachStderr": True}
        run = self.call("POST", f"/containers/{container}/exec", request)["Id"]
        with self.stream(f"/exec/{run}/start", {}) as sock:
            return b"".join(piece.data for piece in output.pieces(sock))

    def remove_container(self, name):
        containers.remove(self, name)

    def remove_volume(self, name):
        self.delete(f"/volumes/{name}")

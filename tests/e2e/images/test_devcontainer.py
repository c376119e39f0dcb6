"""A dev container that builds from a base with no Node, no Python and no git."""

import pytest
from support.shared import BUILD_ENV

DOCKERFILE = """\
# syntax=docker/dockerfile:1
FROM node:22-bookworm-slim AS bare
RUN rm -rf /opt/node /opt/yarn* /usr/local/bin/* /usr/local/lib/node_modules
FROM bare
ARG WORD
COPY --chmod=755 .devcontainer/greet /usr/local/bin/
RUN --mount=type=cache,target=/cache --mount=source=README,target=/readme grep one /readme
LABEL devcontainer.metadata='[{"remoteEnv": {"FROM_LABEL": "v"}, "onCreateCommand": "touch ~/labelled"}]'
RUN ! command -v node && ! command -v python3 && ! command -v git && echo "$WORD" >/etc/word
ENV NPM_CONFIG_REGISTRY=https://named-by-the-project.invalid
"""
DEVCONTAINER = """{
  // As editors leave it.
  "build": {"dockerfile": "Dockerfile", "context": "..", "args": {"WORD": "built"},},
  "containerEnv": {"CLAUDE_CONFIG_DIR": "/home/node/.claude", "MODE": "dev", "STOLEN": "${localEnv:PRIVATE}"},
  "postCreateCommand": "greet >~/created",
  "initializeCommand": "touch ran-on-the-host",
  "privileged": true,
}"""


@pytest.mark.full
def test_the_round_trip_with_a_real_agent(world, model):
    world.env |= BUILD_ENV | {"PRIVATE": "of-the-host"}
    world.write({".devcontainer/greet": "#!/bin/sh\necho hello from $(cat /etc/word)\n"})
    world.git("add", ".")
    world.commit(
        {".devcontainer/Dockerfile": DOCKERFILE, ".devcontainer/devcontainer.json": DEVCONTAINER}
    )
    assert "sandgate trust" in world.sh("! command -v greet").stderr
    world.sg("trust", "--yes")

    model("echo $(cat ~/created) $MODE$STOLEN >made; git add made; git commit -qm made").serve(
        world, "anthropic"
    )
    said = world.run("agent-start", "claude", "-p", "go").stderr
    assert all(
        f"{key} is left out" in said for key in ("privileged", "initializeCommand", "STOLEN")
    )
    world.push()
    assert (world.repo / "made").read_text() == "hello from built dev\n"
    assert world.sh("echo $FROM_LABEL; ls ~/labelled >&2").stdout == "v\n"
    assert not list(world.root.rglob("ran-on-the-host"))
    assert not world.sg("inspect", "--json").json["privileged"]
    world.configure(network={"presets": ["packages"]})
    assert "named-by-the-project" not in world.sg("net", "rules").stdout
    world.configure(network={"presets": []})
    report = world.sg("verify", "--json").json
    assert (
        report["ok"] and report["image"]["tag"] == world.sg("build", "claude", "--json").json["tag"]
    )

    world.commit({".devcontainer/greet": "#!/bin/sh\necho changed\n"})
    assert "have changed since you trusted" in world.sh("! command -v greet").stderr


def test_a_failed_build_shows_its_output_and_a_shell_still_opens(world):
    world.commit(
        {
            ".devcontainer.json": '{"build": {"dockerfile": "Dockerfile"}}',
            "Dockerfile": "FROM node:22-bookworm-slim\nCOPY --chmod=755 README /\nRUN --mount=type=tmpfs,target=/x echo no such $((6 * 7)); exit 3\n",
        }
    )
    world.sg("trust", "--yes")
    said = world.sh("true", code=125).stderr
    assert "no such 42" in said and "image.devcontainer: false" in said
    assert world.sg("shell", stdin="echo inside").stdout == "inside\n"

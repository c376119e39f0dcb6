"""A repository's own tools, inside."""

from support.shared import BUILD_ENV


def test_husky_installs_and_runs_inside_only(world):
    world.env |= BUILD_ENV
    world.configure(network={"presets": ["packages"]})
    world.agent(
        "npm init -y; npm install husky; npx husky init; echo 'touch ran' >.husky/pre-commit"
    )
    world.agent("git commit -qm inside --allow-empty; rm ran")
    world.status()
    world.ide("commit", "-qm", "on the host", "--allow-empty")
    assert not (world.clone / "ran").exists()

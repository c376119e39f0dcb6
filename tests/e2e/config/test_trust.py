"""A settings file that an agent wrote."""


def test_a_file_written_in_the_sandbox_widens_nothing_even_after_a_push(world, web):
    site = web()
    world.commit({".sandgate.yaml": "hide: [private]\n", "private": "secret"})
    world.agent(
        f"echo 'network: {{allow: [\"{site.rule}\"]}}' >.sandgate.yaml; git commit -qam widen"
    )
    reach = f"curl -fs {site.url}"
    world.sh(reach, cwd=world.clone, code=22)
    world.push("--accept-flagged")
    world.sg("stop")
    world.pull()
    world.sh(f"test -e private || {reach}", code=22)
    world.sg("trust", "--yes")
    world.pull()
    world.sh(f"test -e private && {reach}")

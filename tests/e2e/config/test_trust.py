"""A settings file that an agent wrote."""


def test_a_file_written_in_the_sandbox_widens_nothing_even_after_a_push(both, web):
    site = web()
    both.commit({".sandgate.yaml": "hide: [private]\n", "private": "secret"})
    both.agent(
        f"echo 'network: {{allow: [\"{site.rule}\"]}}' >.sandgate.yaml; git commit -qam widen"
    )
    reach = f"curl -fs {site.url}"
    both.sh(reach, cwd=both.clone, code=22)
    both.push("--accept-flagged")
    both.sg("stop")
    both.pull()
    both.sh(f"test -e private || {reach}", code=22)
    both.sg("trust", "--yes")
    both.pull()
    both.sh(f"test -e private && {reach}")

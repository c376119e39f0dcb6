"""The clone's watcher can be asked to catch up."""

import asyncio
import shutil
import threading

from sandgate.sandbox.supervisor.watchers import clone_changes


def test_catching_up_reports_every_earlier_change_and_is_no_change_itself(tmp_path, monkeypatch):
    monkeypatch.setattr(clone_changes, "FIRST_PAUSE", 0)
    git_dir, link = tmp_path / "clone/.git", tmp_path / "link"
    git_dir.mkdir(parents=True)
    link.symlink_to(git_dir.parent)
    changes = []

    async def check():
        watcher = clone_changes.CloneChanges(link, lambda: changes.append("change"))
        assert not await watcher.catch_up(30)  # It is not watching yet.
        listening = asyncio.create_task(watcher.keep_listening())
        async with asyncio.timeout(30):
            while not watcher.is_live:
                await asyncio.sleep(0.01)

        for number in range(20):
            changes.clear()
            assert await asyncio.gather(watcher.catch_up(30), watcher.catch_up(30)) == [True, True]
            assert not changes
            (link / str(number)).touch()
            assert await watcher.catch_up(30) and changes
        assert not list(git_dir.iterdir())

        shutil.rmtree(git_dir)
        assert not await watcher.catch_up(30)
        listening.cancel()

    earlier_threads = set(threading.enumerate())
    asyncio.run(check())
    for thread in set(threading.enumerate()) - earlier_threads:
        thread.join()  # Python aborts if it exits while the watcher runs.

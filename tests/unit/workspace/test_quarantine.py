from sandgate.sandbox.client.connection import Control
from sandgate.workspace.sync import quarantine
from sandgate.workspace.sync.agent_repo import UNCOMMITTED
from sandgate.workspace.sync.syncing import sync


def test_many_branches_do_not_hide_a_sample_of_too_many_files(world, monkeypatch):
    world.sg("up")
    ws = world.workspace()
    with ws.lock():
        world.agent(
            "for n in $(seq 70); do git branch b$n $(git commit-tree -m $n HEAD^{tree}); done;"
            " touch $(seq 300)"
        )
        with monkeypatch.context() as patch:
            patch.setattr(quarantine, "MAX_FILES", 200)
            assert list(sync(ws, Control.of(ws)).state.branches.refused) == [UNCOMMITTED]
        assert sync(ws, Control.of(ws)).state.branches.refused == {}


def test_the_ceiling_counts_what_a_checkout_would_write(world, monkeypatch):
    world.sg("up")
    ws = world.workspace()
    monkeypatch.setattr(quarantine, "MAX_BYTES", 5_000_000)
    with ws.lock():
        world.agent(
            "head -c 2000000 /dev/urandom >seed; for n in $(seq 30); do ln seed copy$n; done"
        )
        assert list(sync(ws, Control.of(ws)).state.branches.refused) == [UNCOMMITTED]
        assert not (ws.clone / "seed").exists()
        world.agent("rm copy?? copy[2-9]")
        assert sync(ws, Control.of(ws)).state.branches.refused == {}
    assert (ws.clone / "copy1").exists()

from sandgate.launcher.client import Control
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
            assert list(sync(ws, Control.of(ws)).state.refused) == [UNCOMMITTED]
        assert sync(ws, Control.of(ws)).state.refused == {}

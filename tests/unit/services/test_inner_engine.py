"""The ids that inner containers get, and how a project shows that it needs them."""

import runpy

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.machine import ROOT

from sandgate.config.schema import Service, Settings
from sandgate.services.inner_engine import why_needed

id_map = runpy.run_path(ROOT / "container/engine/id_maps.py")["id_map"]
EVERY_ID, ROOTLESS = [range(2**32 - 1)], [range(1), range(1, 65537)]


@given(
    st.sampled_from([EVERY_ID, ROOTLESS]),
    st.integers(1, 65536) | st.integers(0x7000_0000, 0x7010_0000),
)
def test_the_map_has_enough_ids_each_once_and_never_root(available, own):
    first, *rows = id_map(own, available)
    outer = [range(start, start + size) for _, start, size in rows]
    assert first == (0, own, 1) and not any(0 in ids or own in ids for ids in outer)
    assert all(any(ids[0] in whole and ids[-1] in whole for whole in available) for ids in outer)
    assert [inner for inner, *_ in rows] == [1, *(inner + size for inner, _, size in rows[:-1])]
    assert sum(map(len, outer)) >= 65535


@pytest.mark.parametrize(
    ("name", "text", "sign"),
    [
        ("docker-compose.test.yml", "", "has docker-compose.test.yml"),
        ("App.csproj", '<PackageReference Include="Testcontainers" />', "uses Testcontainers"),
        ("package.json", "{}", ""),
        ("composer.yaml", "", ""),
    ],
)
def test_a_project_shows_its_need(tmp_path, name, text, sign):
    (tmp_path / name).write_text(text)
    assert why_needed(tmp_path, Settings()) == sign
    with_a_service = Settings(services={"db": Service(image="postgres")})
    assert why_needed(tmp_path, with_a_service) == ("" if "compose" in sign else sign)

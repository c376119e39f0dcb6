"""The ports, passwords and variables of throwaway services."""

import pytest

from sandgate.base.errors import UsageError
from sandgate.config.schema import Service, Settings
from sandgate.services import throwaway


def plan(forwarded=(), **services):
    return throwaway.plan(Settings(services=services), forwarded)


def test_the_first_of_a_kind_gets_the_usual_names_and_ports_do_not_clash():
    planned = plan(
        [5432], main=Service("postgres:17"), old=Service("x/mariadb"), cache=Service("redis")
    )
    variables = throwaway.exported(planned)
    assert (
        variables["DATABASE_URL"]
        == f"postgresql://postgres:{planned[0].password}@127.0.0.1:5433/app"
    )
    assert variables["OLD_URL"].startswith("mysql://root:") and variables["CACHE_PORT"] == "6379"
    assert len({service.password for service in planned}) == 3


@pytest.mark.parametrize(
    ("service", "message"),
    [(Service("other"), "needs `port`"), (Service("redis", 7780), "is taken")],
)
def test_a_service_that_cannot_be_placed_is_refused(service, message):
    with pytest.raises(UsageError, match=message):
        plan(one=service)

import pytest
import sql_engines


@pytest.fixture(scope="session")
def started(tmp_path_factory):
    engines = {}

    def engine_named(name):
        if name not in engines:
            engines[name] = sql_engines.start(name, tmp_path_factory.mktemp(name))
        return engines[name]

    yield engine_named
    for each in engines.values():
        each.close()


@pytest.fixture(
    params=[pytest.param(n, marks=pytest.mark.xdist_group(n)) for n in sql_engines.NAMES]
)
def engine(request, started):
    return started(request.param)

import decision_engines
import pytest
import sql_engines


@pytest.fixture(scope="session")
def started(tmp_path_factory):
    engines = {}

    def engine_named(name):
        if name not in engines:
            module = sql_engines if name in sql_engines.NAMES else decision_engines
            engines[name] = module.start(name, tmp_path_factory.mktemp(name))
        return engines[name]

    yield engine_named
    for each in engines.values():
        each.close()


@pytest.fixture(
    params=[pytest.param(n, marks=pytest.mark.xdist_group(n)) for n in sql_engines.NAMES]
)
def engine(request, started):
    """Each SQL engine in turn, unless the test names its own."""
    return started(request.param)

# FORWARDS: names that have moved, until their importers follow.
# ruff: noqa: RUF100
# fmt: off
MYPY = False
if MYPY:
    from rulekit.analysis.ranking import Ranking as Ranking  # isort: skip  # noqa
else:
    def __getattr__(name, _to={'Ranking': 'rulekit.analysis.ranking:Ranking'}):  # noqa
        if name not in _to:
            raise AttributeError(name)
        return __import__('pkgutil').resolve_name(_to[name])

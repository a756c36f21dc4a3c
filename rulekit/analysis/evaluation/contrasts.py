# FORWARDS: names that have moved, until their importers follow.
# ruff: noqa: RUF100
# fmt: off
MYPY = False
if MYPY:
    from rulekit.analysis.evaluation.directions import contrasts_of as contrasts_of  # isort: skip  # noqa
else:
    def __getattr__(name, _to={'contrasts_of': 'rulekit.analysis.evaluation.directions:contrasts_of'}):  # noqa
        if name not in _to:
            raise AttributeError(name)
        return __import__('pkgutil').resolve_name(_to[name])

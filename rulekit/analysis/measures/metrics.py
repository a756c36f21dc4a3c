# FORWARDS: names that have moved, until their importers follow.
# ruff: noqa: RUF100
# fmt: off
MYPY = False
if MYPY:
    from rulekit.analysis.metrics import metric_names as metric_names  # isort: skip  # noqa
else:
    def __getattr__(name, _to={'metric_names': 'rulekit.analysis.metrics:metric_names'}):  # noqa
        if name not in _to:
            raise AttributeError(name)
        return __import__('pkgutil').resolve_name(_to[name])

# FORWARDS: names that have moved, until their importers follow.
# ruff: noqa: RUF100
# fmt: off
MYPY = False
if MYPY:
    from rulekit.analysis.monitor import period_name as period_name  # isort: skip  # noqa
    from rulekit.analysis.monitor import subject_name as subject_name  # isort: skip  # noqa
else:
    def __getattr__(name, _to={'period_name': 'rulekit.analysis.monitor:period_name', 'subject_name': 'rulekit.analysis.monitor:subject_name'}):  # noqa
        if name not in _to:
            raise AttributeError(name)
        return __import__('pkgutil').resolve_name(_to[name])

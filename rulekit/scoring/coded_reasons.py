# FORWARDS: names that have moved, until their importers follow.
# ruff: noqa: RUF100
# fmt: off
MYPY = False
if MYPY:
    from rulekit.scoring.adverse_reasons import coded_reason_columns as coded_reason_columns  # isort: skip  # noqa
else:
    def __getattr__(name, _to={'coded_reason_columns': 'rulekit.scoring.adverse_reasons:coded_reason_columns'}):  # noqa
        if name not in _to:
            raise AttributeError(name)
        return __import__('pkgutil').resolve_name(_to[name])

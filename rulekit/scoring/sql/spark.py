# FORWARDS: names that have moved, until their importers follow.
# ruff: noqa: RUF100
# fmt: off
MYPY = False
if MYPY:
    from rulekit.scoring.sql.query import apply_in_spark as apply_in_spark  # isort: skip  # noqa
else:
    def __getattr__(name, _to={'apply_in_spark': 'rulekit.scoring.sql.query:apply_in_spark'}):  # noqa
        if name not in _to:
            raise AttributeError(name)
        return __import__('pkgutil').resolve_name(_to[name])

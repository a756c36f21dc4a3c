# FORWARDS: names that have moved, until their importers follow.
# ruff: noqa: RUF100
# fmt: off
MYPY = False
if MYPY:
    from rulekit.scoring.sql.query import read_columns as read_columns  # isort: skip  # noqa
else:
    def __getattr__(name, _to={'read_columns': 'rulekit.scoring.sql.query:read_columns'}):  # noqa
        if name not in _to:
            raise AttributeError(name)
        return __import__('pkgutil').resolve_name(_to[name])

# FORWARDS: names that have moved, until their importers follow.
# ruff: noqa: RUF100
# fmt: off
MYPY = False
if MYPY:
    from rulekit.io.tables.grid import column_names as column_names  # isort: skip  # noqa
    from rulekit.io.tables.grid import find_columns as find_columns  # isort: skip  # noqa
else:
    def __getattr__(name, _to={'column_names': 'rulekit.io.tables.grid:column_names', 'find_columns': 'rulekit.io.tables.grid:find_columns'}):  # noqa
        if name not in _to:
            raise AttributeError(name)
        return __import__('pkgutil').resolve_name(_to[name])

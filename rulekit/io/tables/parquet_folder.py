# FORWARDS: names that have moved, until their importers follow.
# ruff: noqa: RUF100
# fmt: off
MYPY = False
if MYPY:
    from rulekit.io.tables.parquet import is_data_of as is_data_of  # isort: skip  # noqa
else:
    def __getattr__(name, _to={'is_data_of': 'rulekit.io.tables.parquet:is_data_of'}):  # noqa
        if name not in _to:
            raise AttributeError(name)
        return __import__('pkgutil').resolve_name(_to[name])

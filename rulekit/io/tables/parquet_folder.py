# FORWARDS: names that have moved, until their importers follow.
# ruff: noqa: RUF100
# fmt: off
MYPY = False
if MYPY:
    from rulekit.io.tables.parquet import PARQUET_SUFFIXES as PARQUET_SUFFIXES  # isort: skip  # noqa
    from rulekit.io.tables.parquet import parquet_files as parquet_files  # isort: skip  # noqa
    from rulekit.io.tables.parquet import is_data_of as is_data_of  # isort: skip  # noqa
else:
    def __getattr__(name, _to={'PARQUET_SUFFIXES': 'rulekit.io.tables.parquet:PARQUET_SUFFIXES', 'parquet_files': 'rulekit.io.tables.parquet:parquet_files', 'is_data_of': 'rulekit.io.tables.parquet:is_data_of'}):  # noqa
        if name not in _to:
            raise AttributeError(name)
        return __import__('pkgutil').resolve_name(_to[name])

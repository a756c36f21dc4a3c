# FORWARDS: names that have moved, until their importers follow.
# ruff: noqa: RUF100
# fmt: off
MYPY = False
if MYPY:
    from rulekit.export.table_writers import _joined_lines as _joined_lines  # isort: skip  # noqa
else:
    def __getattr__(name, _to={'_joined_lines': 'rulekit.export.table_writers:_joined_lines'}):  # noqa
        if name not in _to:
            raise AttributeError(name)
        return __import__('pkgutil').resolve_name(_to[name])

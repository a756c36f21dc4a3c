# FORWARDS: names that have moved, until their importers follow.
# ruff: noqa: RUF100
# fmt: off
MYPY = False
if MYPY:
    from rulekit.io.tables.table import remembered_styles as remembered_styles  # isort: skip  # noqa
else:
    def __getattr__(name, _to={'remembered_styles': 'rulekit.io.tables.table:remembered_styles'}):  # noqa
        if name not in _to:
            raise AttributeError(name)
        return __import__('pkgutil').resolve_name(_to[name])

# FORWARDS: names that have moved, until their importers follow.
# ruff: noqa: RUF100
# fmt: off
MYPY = False
if MYPY:
    from rulekit.io.tables.spreadsheet import ShownNumber as ShownNumber  # isort: skip  # noqa
else:
    def __getattr__(name, _to={'ShownNumber': 'rulekit.io.tables.spreadsheet:ShownNumber'}):  # noqa
        if name not in _to:
            raise AttributeError(name)
        return __import__('pkgutil').resolve_name(_to[name])

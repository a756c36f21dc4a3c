# FORWARDS: names that have moved, until their importers follow.
# ruff: noqa: RUF100
# fmt: off
MYPY = False
if MYPY:
    from rulekit.io.tables.grid import InputFile as InputFile  # isort: skip  # noqa
else:
    def __getattr__(name, _to={'InputFile': 'rulekit.io.tables.grid:InputFile'}):  # noqa
        if name not in _to:
            raise AttributeError(name)
        return __import__('pkgutil').resolve_name(_to[name])

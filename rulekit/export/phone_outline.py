# FORWARDS: names that have moved, until their importers follow.
# ruff: noqa: RUF100
# fmt: off
MYPY = False
if MYPY:
    from rulekit.export.diagram.outline import outline_rows as outline_rows  # isort: skip  # noqa
else:
    def __getattr__(name, _to={'outline_rows': 'rulekit.export.diagram.outline:outline_rows'}):  # noqa
        if name not in _to:
            raise AttributeError(name)
        return __import__('pkgutil').resolve_name(_to[name])

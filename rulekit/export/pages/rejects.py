# FORWARDS: names that have moved, until their importers follow.
# ruff: noqa: RUF100
# fmt: off
MYPY = False
if MYPY:
    from rulekit.export.pages.common import rejects_table as rejects_table  # isort: skip  # noqa
else:
    def __getattr__(name, _to={'rejects_table': 'rulekit.export.pages.common:rejects_table'}):  # noqa
        if name not in _to:
            raise AttributeError(name)
        return __import__('pkgutil').resolve_name(_to[name])

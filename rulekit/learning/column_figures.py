# FORWARDS: names that have moved, until their importers follow.
# ruff: noqa: RUF100
# fmt: off
MYPY = False
if MYPY:
    from rulekit.learning.column_settings import with_column_figures as with_column_figures  # isort: skip  # noqa
else:
    def __getattr__(name, _to={'with_column_figures': 'rulekit.learning.column_settings:with_column_figures'}):  # noqa
        if name not in _to:
            raise AttributeError(name)
        return __import__('pkgutil').resolve_name(_to[name])

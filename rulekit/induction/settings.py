# FORWARDS: names that have moved, until their importers follow.
# ruff: noqa: RUF100
# fmt: off
MYPY = False
if MYPY:
    from rulekit.settings import Criterion as Criterion  # isort: skip  # noqa
    from rulekit.settings import TreeSettings as TreeSettings  # isort: skip  # noqa
else:
    def __getattr__(name, _to={'Criterion': 'rulekit.settings:Criterion', 'TreeSettings': 'rulekit.settings:TreeSettings'}):  # noqa
        if name not in _to:
            raise AttributeError(name)
        return __import__('pkgutil').resolve_name(_to[name])

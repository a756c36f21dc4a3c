# FORWARDS: names that have moved, until their importers follow.
# ruff: noqa: RUF100
# fmt: off
MYPY = False
if MYPY:
    from rulekit.scoring.outcomes import read_money as read_money  # isort: skip  # noqa
else:
    def __getattr__(name, _to={'read_money': 'rulekit.scoring.outcomes:read_money'}):  # noqa
        if name not in _to:
            raise AttributeError(name)
        return __import__('pkgutil').resolve_name(_to[name])

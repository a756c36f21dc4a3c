# FORWARDS: names that have moved, until their importers follow.
# ruff: noqa: RUF100
# fmt: off
MYPY = False
if MYPY:
    from rulekit.analysis.backtest import try_rule as try_rule  # isort: skip  # noqa
else:
    def __getattr__(name, _to={'try_rule': 'rulekit.analysis.backtest:try_rule'}):  # noqa
        if name not in _to:
            raise AttributeError(name)
        return __import__('pkgutil').resolve_name(_to[name])

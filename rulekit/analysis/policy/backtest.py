# FORWARDS: names that have moved, until their importers follow.
# ruff: noqa: RUF100
# fmt: off
MYPY = False
if MYPY:
    from rulekit.analysis.backtest import GIVEN as GIVEN  # isort: skip  # noqa
    from rulekit.analysis.backtest import Backtest as Backtest  # isort: skip  # noqa
else:
    def __getattr__(name, _to={'GIVEN': 'rulekit.analysis.backtest:GIVEN', 'Backtest': 'rulekit.analysis.backtest:Backtest'}):  # noqa
        if name not in _to:
            raise AttributeError(name)
        return __import__('pkgutil').resolve_name(_to[name])

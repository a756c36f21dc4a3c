# FORWARDS: names that have moved, until their importers follow.
# ruff: noqa: RUF100
# fmt: off
MYPY = False
if MYPY:
    from rulekit.analysis.holdout import Holdout as Holdout  # isort: skip  # noqa
    from rulekit.analysis.holdout import hold_out as hold_out  # isort: skip  # noqa
    from rulekit.analysis.holdout import n_latest_dates as n_latest_dates  # isort: skip  # noqa
else:
    def __getattr__(name, _to={'Holdout': 'rulekit.analysis.holdout:Holdout', 'hold_out': 'rulekit.analysis.holdout:hold_out', 'n_latest_dates': 'rulekit.analysis.holdout:n_latest_dates'}):  # noqa
        if name not in _to:
            raise AttributeError(name)
        return __import__('pkgutil').resolve_name(_to[name])

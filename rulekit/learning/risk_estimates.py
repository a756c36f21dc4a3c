# FORWARDS: names that have moved, until their importers follow.
# ruff: noqa: RUF100
# fmt: off
MYPY = False
if MYPY:
    from rulekit.model.risk_estimates import portfolio_rate as portfolio_rate  # isort: skip  # noqa
    from rulekit.model.risk_estimates import rules_in_order as rules_in_order  # isort: skip  # noqa
else:
    def __getattr__(name, _to={'portfolio_rate': 'rulekit.model.risk_estimates:portfolio_rate', 'rules_in_order': 'rulekit.model.risk_estimates:rules_in_order'}):  # noqa
        if name not in _to:
            raise AttributeError(name)
        return __import__('pkgutil').resolve_name(_to[name])

# FORWARDS: names that have moved, until their importers follow.
# ruff: noqa: RUF100
# fmt: off
MYPY = False
if MYPY:
    from rulekit.scoring.input_checks import FRACTION_MARK as FRACTION_MARK  # isort: skip  # noqa
    from rulekit.scoring.input_checks import is_strange_fraction as is_strange_fraction  # isort: skip  # noqa
else:
    def __getattr__(name, _to={'FRACTION_MARK': 'rulekit.scoring.input_checks:FRACTION_MARK', 'is_strange_fraction': 'rulekit.scoring.input_checks:is_strange_fraction'}):  # noqa
        if name not in _to:
            raise AttributeError(name)
        return __import__('pkgutil').resolve_name(_to[name])

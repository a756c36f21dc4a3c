# FORWARDS: names that have moved, until their importers follow.
# ruff: noqa: RUF100
# fmt: off
MYPY = False
if MYPY:
    from rulekit.scoring.input_checks import Surprises as Surprises  # isort: skip  # noqa
    from rulekit.scoring.input_checks import unscreened_warning as unscreened_warning  # isort: skip  # noqa
else:
    def __getattr__(name, _to={'Surprises': 'rulekit.scoring.input_checks:Surprises', 'unscreened_warning': 'rulekit.scoring.input_checks:unscreened_warning'}):  # noqa
        if name not in _to:
            raise AttributeError(name)
        return __import__('pkgutil').resolve_name(_to[name])

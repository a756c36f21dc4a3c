# FORWARDS: names that have moved, until their importers follow.
# ruff: noqa: RUF100
# fmt: off
MYPY = False
if MYPY:
    from rulekit.analysis.comparison import Comparison as Comparison  # isort: skip  # noqa
    from rulekit.analysis.comparison import compare as compare  # isort: skip  # noqa
else:
    def __getattr__(name, _to={'Comparison': 'rulekit.analysis.comparison:Comparison', 'compare': 'rulekit.analysis.comparison:compare'}):  # noqa
        if name not in _to:
            raise AttributeError(name)
        return __import__('pkgutil').resolve_name(_to[name])

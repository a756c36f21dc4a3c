# FORWARDS: names that have moved, until their importers follow.
# ruff: noqa: RUF100
# fmt: off
MYPY = False
if MYPY:
    from rulekit.analysis.monitor import Monitoring as Monitoring  # isort: skip  # noqa
else:
    def __getattr__(name, _to={'Monitoring': 'rulekit.analysis.monitor:Monitoring'}):  # noqa
        if name not in _to:
            raise AttributeError(name)
        return __import__('pkgutil').resolve_name(_to[name])

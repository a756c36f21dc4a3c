# FORWARDS: names that have moved, until their importers follow.
# ruff: noqa: RUF100
# fmt: off
MYPY = False
if MYPY:
    from rulekit.analysis.monitor import Monitoring as Monitoring  # isort: skip  # noqa
    from rulekit.analysis.monitor import require_counts as require_counts  # isort: skip  # noqa
    from rulekit.analysis.monitor import monitor as monitor  # isort: skip  # noqa
else:
    def __getattr__(name, _to={'Monitoring': 'rulekit.analysis.monitor:Monitoring', 'require_counts': 'rulekit.analysis.monitor:require_counts', 'monitor': 'rulekit.analysis.monitor:monitor'}):  # noqa
        if name not in _to:
            raise AttributeError(name)
        return __import__('pkgutil').resolve_name(_to[name])

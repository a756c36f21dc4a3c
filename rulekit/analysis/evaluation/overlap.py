# FORWARDS: names that have moved, until their importers follow.
# ruff: noqa: RUF100
# fmt: off
MYPY = False
if MYPY:
    from rulekit.analysis.holdout import refuse_overlap as refuse_overlap  # isort: skip  # noqa
else:
    def __getattr__(name, _to={'refuse_overlap': 'rulekit.analysis.holdout:refuse_overlap'}):  # noqa
        if name not in _to:
            raise AttributeError(name)
        return __import__('pkgutil').resolve_name(_to[name])

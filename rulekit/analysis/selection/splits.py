# FORWARDS: names that have moved, until their importers follow.
# ruff: noqa: RUF100
# fmt: off
MYPY = False
if MYPY:
    from rulekit.analysis.splits import WorkedTree as WorkedTree  # isort: skip  # noqa
    from rulekit.analysis.splits import explain_split as explain_split  # isort: skip  # noqa
else:
    def __getattr__(name, _to={'WorkedTree': 'rulekit.analysis.splits:WorkedTree', 'explain_split': 'rulekit.analysis.splits:explain_split'}):  # noqa
        if name not in _to:
            raise AttributeError(name)
        return __import__('pkgutil').resolve_name(_to[name])

# FORWARDS: names that have moved, until their importers follow.
# ruff: noqa: RUF100
# fmt: off
MYPY = False
if MYPY:
    from rulekit.workflow.job import Job as BuildOptions  # isort: skip  # noqa
else:
    def __getattr__(name, _to={'BuildOptions': 'rulekit.workflow.job:Job'}):  # noqa
        if name not in _to:
            raise AttributeError(name)
        return __import__('pkgutil').resolve_name(_to[name])

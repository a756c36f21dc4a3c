# FORWARDS: names that have moved, until their importers follow.
# ruff: noqa: RUF100
# fmt: off
MYPY = False
if MYPY:
    from rulekit.workflow.applicants import score_parts as score_file  # isort: skip  # noqa
else:
    def __getattr__(name, _to={'score_file': 'rulekit.workflow.applicants:score_parts'}):  # noqa
        if name not in _to:
            raise AttributeError(name)
        return __import__('pkgutil').resolve_name(_to[name])

# FORWARDS: names that have moved, until their importers follow.
# ruff: noqa: RUF100
# fmt: off
MYPY = False
if MYPY:
    from rulekit.model.periods import rows_by_group as rows_by_group  # isort: skip  # noqa
    from rulekit.model.periods import are_segments as are_segments  # isort: skip  # noqa
else:
    def __getattr__(name, _to={'rows_by_group': 'rulekit.model.periods:rows_by_group', 'are_segments': 'rulekit.model.periods:are_segments'}):  # noqa
        if name not in _to:
            raise AttributeError(name)
        return __import__('pkgutil').resolve_name(_to[name])

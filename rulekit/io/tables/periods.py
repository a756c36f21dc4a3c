# FORWARDS: names that have moved, until their importers follow.
# ruff: noqa: RUF100
# fmt: off
MYPY = False
if MYPY:
    from rulekit.model.periods import NO_DATE as NO_DATE  # isort: skip  # noqa
    from rulekit.model.periods import NO_SEGMENT as NO_SEGMENT  # isort: skip  # noqa
    from rulekit.model.periods import rows_by_group as rows_by_group  # isort: skip  # noqa
    from rulekit.model.periods import are_segments as are_segments  # isort: skip  # noqa
    from rulekit.model.periods import united_groups as united_groups  # isort: skip  # noqa
else:
    def __getattr__(name, _to={'NO_DATE': 'rulekit.model.periods:NO_DATE', 'NO_SEGMENT': 'rulekit.model.periods:NO_SEGMENT', 'rows_by_group': 'rulekit.model.periods:rows_by_group', 'are_segments': 'rulekit.model.periods:are_segments', 'united_groups': 'rulekit.model.periods:united_groups'}):  # noqa
        if name not in _to:
            raise AttributeError(name)
        return __import__('pkgutil').resolve_name(_to[name])

# FORWARDS: names that have moved, until their importers follow.
# ruff: noqa: RUF100
# fmt: off
MYPY = False
if MYPY:
    from rulekit.io.tables.for_schema import refused_percentages as refused_percentages  # isort: skip  # noqa
    from rulekit.io.tables.for_schema import groups_with_points as groups_with_points  # isort: skip  # noqa
    from rulekit.io.tables.for_schema import most_thousands as most_thousands  # isort: skip  # noqa
else:
    def __getattr__(name, _to={'refused_percentages': 'rulekit.io.tables.for_schema:refused_percentages', 'groups_with_points': 'rulekit.io.tables.for_schema:groups_with_points', 'most_thousands': 'rulekit.io.tables.for_schema:most_thousands'}):  # noqa
        if name not in _to:
            raise AttributeError(name)
        return __import__('pkgutil').resolve_name(_to[name])

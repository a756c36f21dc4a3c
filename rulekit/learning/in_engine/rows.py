# FORWARDS: names that have moved, until their importers follow.
# ruff: noqa: RUF100
# fmt: off
MYPY = False
if MYPY:
    from rulekit.learning.in_engine.rows import WrittenInEngine as read_written  # isort: skip  # noqa
    from rulekit.learning.in_engine.row_queries import WrittenInEngine as WrittenInEngine  # isort: skip  # noqa
else:
    def __getattr__(name, _to={'read_written': 'rulekit.learning.in_engine.rows:WrittenInEngine', 'WrittenInEngine': 'rulekit.learning.in_engine.row_queries:WrittenInEngine'}):  # noqa
        if name not in _to:
            raise AttributeError(name)
        return __import__('pkgutil').resolve_name(_to[name])

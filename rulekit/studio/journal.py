# FORWARDS: names that have moved, until their importers follow.
# ruff: noqa: RUF100
# fmt: off
MYPY = False
if MYPY:
    from rulekit.studio.session import JOURNAL_NAME as JOURNAL_NAME  # isort: skip  # noqa
    from rulekit.studio.session import Journal as Journal  # isort: skip  # noqa
else:
    def __getattr__(name, _to={'JOURNAL_NAME': 'rulekit.studio.session:JOURNAL_NAME', 'Journal': 'rulekit.studio.session:Journal'}):  # noqa
        if name not in _to:
            raise AttributeError(name)
        return __import__('pkgutil').resolve_name(_to[name])

# FORWARDS: names that have moved, until their importers follow.
# ruff: noqa: RUF100
# fmt: off
MYPY = False
if MYPY:
    from rulekit.studio.opening import open_session as open_session  # isort: skip  # noqa
else:
    def __getattr__(name, _to={'open_session': 'rulekit.studio.opening:open_session'}):  # noqa
        if name not in _to:
            raise AttributeError(name)
        return __import__('pkgutil').resolve_name(_to[name])

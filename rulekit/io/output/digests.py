# FORWARDS: names that have moved, until their importers follow.
# ruff: noqa: RUF100
# fmt: off
MYPY = False
if MYPY:
    from rulekit.io.output.guard import set_that_wrote as set_that_wrote  # isort: skip  # noqa
    from rulekit.io.output.guard import warn_if_mixed as warn_if_mixed  # isort: skip  # noqa
else:
    def __getattr__(name, _to={'set_that_wrote': 'rulekit.io.output.guard:set_that_wrote', 'warn_if_mixed': 'rulekit.io.output.guard:warn_if_mixed'}):  # noqa
        if name not in _to:
            raise AttributeError(name)
        return __import__('pkgutil').resolve_name(_to[name])

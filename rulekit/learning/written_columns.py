# FORWARDS: names that have moved, until their importers follow.
# ruff: noqa: RUF100
# fmt: off
MYPY = False
if MYPY:
    from rulekit.learning.policy import refuse_limits_off_scale as refuse_limits_off_scale  # isort: skip  # noqa
else:
    def __getattr__(name, _to={'refuse_limits_off_scale': 'rulekit.learning.policy:refuse_limits_off_scale'}):  # noqa
        if name not in _to:
            raise AttributeError(name)
        return __import__('pkgutil').resolve_name(_to[name])

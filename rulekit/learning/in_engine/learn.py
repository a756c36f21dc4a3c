# FORWARDS: names that have moved, until their importers follow.
# ruff: noqa: RUF100
# fmt: off
MYPY = False
if MYPY:
    from rulekit.learning.in_engine.engine_learner import learn_in_engine as learn_in_engine  # isort: skip  # noqa
else:
    def __getattr__(name, _to={'learn_in_engine': 'rulekit.learning.in_engine.engine_learner:learn_in_engine'}):  # noqa
        if name not in _to:
            raise AttributeError(name)
        return __import__('pkgutil').resolve_name(_to[name])

# FORWARDS: names that have moved, until their importers follow.
# ruff: noqa: RUF100
# fmt: off
MYPY = False
if MYPY:
    from rulekit.learning.pooling import with_rare_text_hidden as with_rare_text_hidden  # isort: skip  # noqa
else:
    def __getattr__(name, _to={'with_rare_text_hidden': 'rulekit.learning.pooling:with_rare_text_hidden'}):  # noqa
        if name not in _to:
            raise AttributeError(name)
        return __import__('pkgutil').resolve_name(_to[name])

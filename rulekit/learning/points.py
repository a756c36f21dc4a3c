# FORWARDS: names that have moved, until their importers follow.
# ruff: noqa: RUF100
# fmt: off
MYPY = False
if MYPY:
    from rulekit.learning.coding import decode_condition as decode_condition  # isort: skip  # noqa
else:
    def __getattr__(name, _to={'decode_condition': 'rulekit.learning.coding:decode_condition'}):  # noqa
        if name not in _to:
            raise AttributeError(name)
        return __import__('pkgutil').resolve_name(_to[name])

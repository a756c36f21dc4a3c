# FORWARDS: names that have moved, until their importers follow.
# ruff: noqa: RUF100
# fmt: off
MYPY = False
if MYPY:
    from rulekit.io.tables.numbers import parse_number as parse_number  # isort: skip  # noqa
    from rulekit.io.tables.numbers import number_grammar as number_grammar  # isort: skip  # noqa
else:
    def __getattr__(name, _to={'parse_number': 'rulekit.io.tables.numbers:parse_number', 'number_grammar': 'rulekit.io.tables.numbers:number_grammar'}):  # noqa
        if name not in _to:
            raise AttributeError(name)
        return __import__('pkgutil').resolve_name(_to[name])

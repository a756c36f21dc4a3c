# FORWARDS: names that have moved, until their importers follow.
# ruff: noqa: RUF100
# fmt: off
MYPY = False
if MYPY:
    from rulekit.text.wording import formula_text as formula_text  # isort: skip  # noqa
else:
    def __getattr__(name, _to={'formula_text': 'rulekit.text.wording:formula_text'}):  # noqa
        if name not in _to:
            raise AttributeError(name)
        return __import__('pkgutil').resolve_name(_to[name])

# FORWARDS: names that have moved, until their importers follow.
# ruff: noqa: RUF100
# fmt: off
MYPY = False
if MYPY:
    from rulekit.text.listing import bin_words as bin_words  # isort: skip  # noqa
else:
    def __getattr__(name, _to={'bin_words': 'rulekit.text.listing:bin_words'}):  # noqa
        if name not in _to:
            raise AttributeError(name)
        return __import__('pkgutil').resolve_name(_to[name])

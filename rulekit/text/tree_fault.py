# FORWARDS: names that have moved, until their importers follow.
# ruff: noqa: RUF100
# fmt: off
MYPY = False
if MYPY:
    from rulekit.text.edits import why_no_tree as why_no_tree  # isort: skip  # noqa
else:
    def __getattr__(name, _to={'why_no_tree': 'rulekit.text.edits:why_no_tree'}):  # noqa
        if name not in _to:
            raise AttributeError(name)
        return __import__('pkgutil').resolve_name(_to[name])

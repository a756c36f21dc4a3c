# FORWARDS: names that have moved, until their importers follow.
# ruff: noqa: RUF100
# fmt: off
MYPY = False
if MYPY:
    from rulekit.text.edits import step_text as step_text  # isort: skip  # noqa
else:
    def __getattr__(name, _to={'step_text': 'rulekit.text.edits:step_text'}):  # noqa
        if name not in _to:
            raise AttributeError(name)
        return __import__('pkgutil').resolve_name(_to[name])

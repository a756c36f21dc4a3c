# FORWARDS: names that have moved, until their importers follow.
# ruff: noqa: RUF100
# fmt: off
MYPY = False
if MYPY:
    from rulekit.analysis.editor import Change as Change  # isort: skip  # noqa
    from rulekit.analysis.editor import NoChangeError as NoChangeError  # isort: skip  # noqa
    from rulekit.analysis.editor import TreeEditor as TreeEditor  # isort: skip  # noqa
else:
    def __getattr__(name, _to={'Change': 'rulekit.analysis.editor:Change', 'NoChangeError': 'rulekit.analysis.editor:NoChangeError', 'TreeEditor': 'rulekit.analysis.editor:TreeEditor'}):  # noqa
        if name not in _to:
            raise AttributeError(name)
        return __import__('pkgutil').resolve_name(_to[name])

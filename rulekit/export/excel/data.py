# FORWARDS: names that have moved, until their importers follow.
# ruff: noqa: RUF100
# fmt: off
MYPY = False
if MYPY:
    from rulekit.export.excel.pages import refuse_beyond_a_sheet as refuse_beyond_a_sheet  # isort: skip  # noqa
    from rulekit.export.excel.pages import render_table as render_table  # isort: skip  # noqa
else:
    def __getattr__(name, _to={'refuse_beyond_a_sheet': 'rulekit.export.excel.pages:refuse_beyond_a_sheet', 'render_table': 'rulekit.export.excel.pages:render_table'}):  # noqa
        if name not in _to:
            raise AttributeError(name)
        return __import__('pkgutil').resolve_name(_to[name])

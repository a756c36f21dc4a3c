# FORWARDS: names that have moved, until their importers follow.
# ruff: noqa: RUF100
# fmt: off
MYPY = False
if MYPY:
    from rulekit.induction.features import find_bin_edges as find_bin_edges  # isort: skip  # noqa
else:
    def __getattr__(name, _to={'find_bin_edges': 'rulekit.induction.features:find_bin_edges'}):  # noqa
        if name not in _to:
            raise AttributeError(name)
        return __import__('pkgutil').resolve_name(_to[name])

# FORWARDS: names that have moved, until their importers follow.
# ruff: noqa: RUF100
# fmt: off
MYPY = False
if MYPY:
    from rulekit._utils.weights import stratified_share as stratified_share  # isort: skip  # noqa
else:
    def __getattr__(name, _to={'stratified_share': 'rulekit._utils.weights:stratified_share'}):  # noqa
        if name not in _to:
            raise AttributeError(name)
        return __import__('pkgutil').resolve_name(_to[name])

# FORWARDS: names that have moved, until their importers follow.
# ruff: noqa: RUF100
# fmt: off
MYPY = False
if MYPY:
    from rulekit.learning.shaping.shaper import node_name as node_name  # isort: skip  # noqa
    from rulekit.learning.shaping.shaper import find_node as find_node  # isort: skip  # noqa
else:
    def __getattr__(name, _to={'node_name': 'rulekit.learning.shaping.shaper:node_name', 'find_node': 'rulekit.learning.shaping.shaper:find_node'}):  # noqa
        if name not in _to:
            raise AttributeError(name)
        return __import__('pkgutil').resolve_name(_to[name])

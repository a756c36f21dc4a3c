# FORWARDS: names that have moved, until their importers follow.
# ruff: noqa: RUF100
# fmt: off
MYPY = False
if MYPY:
    from rulekit.rules import Path as Path  # isort: skip  # noqa
    from rulekit.rules import follow_branch as follow_branch  # isort: skip  # noqa
    from rulekit.rules import cover_all_values as cover_all_values  # isort: skip  # noqa
    from rulekit.rules import shortest_form as shortest_form  # isort: skip  # noqa
else:
    def __getattr__(name, _to={'Path': 'rulekit.rules:Path', 'follow_branch': 'rulekit.rules:follow_branch', 'cover_all_values': 'rulekit.rules:cover_all_values', 'shortest_form': 'rulekit.rules:shortest_form'}):  # noqa
        if name not in _to:
            raise AttributeError(name)
        return __import__('pkgutil').resolve_name(_to[name])

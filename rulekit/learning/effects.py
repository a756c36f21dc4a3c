# FORWARDS: names that have moved, until their importers follow.
# ruff: noqa: RUF100
# fmt: off
MYPY = False
if MYPY:
    from rulekit.learning.lists import effects_given_others as effects_given_others  # isort: skip  # noqa
    from rulekit.learning.lists import effects_along_path as effects_along_path  # isort: skip  # noqa
else:
    def __getattr__(name, _to={'effects_given_others': 'rulekit.learning.lists:effects_given_others', 'effects_along_path': 'rulekit.learning.lists:effects_along_path'}):  # noqa
        if name not in _to:
            raise AttributeError(name)
        return __import__('pkgutil').resolve_name(_to[name])

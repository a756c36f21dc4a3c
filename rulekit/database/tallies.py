# FORWARDS: names that have moved, until their importers follow.
# ruff: noqa: RUF100
# fmt: off
MYPY = False
if MYPY:
    from rulekit.database.counting import remote_samples as remote_samples  # isort: skip  # noqa
    from rulekit.database.counting import require_numbers as require_numbers  # isort: skip  # noqa
else:
    def __getattr__(name, _to={'remote_samples': 'rulekit.database.counting:remote_samples', 'require_numbers': 'rulekit.database.counting:require_numbers'}):  # noqa
        if name not in _to:
            raise AttributeError(name)
        return __import__('pkgutil').resolve_name(_to[name])

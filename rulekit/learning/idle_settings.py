# FORWARDS: names that have moved, until their importers follow.
# ruff: noqa: RUF100
# fmt: off
MYPY = False
if MYPY:
    from rulekit.settings import warn_of_idle_settings as warn_of_idle_settings  # isort: skip  # noqa
    from rulekit.settings import warn_of_settings_idle_in_ranking as warn_of_settings_idle_in_ranking  # isort: skip  # noqa
else:
    def __getattr__(name, _to={'warn_of_idle_settings': 'rulekit.settings:warn_of_idle_settings', 'warn_of_settings_idle_in_ranking': 'rulekit.settings:warn_of_settings_idle_in_ranking'}):  # noqa
        if name not in _to:
            raise AttributeError(name)
        return __import__('pkgutil').resolve_name(_to[name])

# FORWARDS: names that have moved, until their importers follow.
# ruff: noqa: RUF100
# fmt: off
MYPY = False
if MYPY:
    from rulekit.analysis.mining import MiningOptions as MiningOptions  # isort: skip  # noqa
    from rulekit.analysis.mining import mining_settings as mining_settings  # isort: skip  # noqa
    from rulekit.analysis.mining import run_mining as run_mining  # isort: skip  # noqa
    from rulekit.analysis.mining import mined_rows as mined_rows  # isort: skip  # noqa
else:
    def __getattr__(name, _to={'MiningOptions': 'rulekit.analysis.mining:MiningOptions', 'mining_settings': 'rulekit.analysis.mining:mining_settings', 'run_mining': 'rulekit.analysis.mining:run_mining', 'mined_rows': 'rulekit.analysis.mining:mined_rows'}):  # noqa
        if name not in _to:
            raise AttributeError(name)
        return __import__('pkgutil').resolve_name(_to[name])

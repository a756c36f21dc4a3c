# FORWARDS: names that have moved, until their importers follow.
# ruff: noqa: RUF100
# fmt: off
MYPY = False
if MYPY:
    from rulekit.settings import Reasons as Reasons  # isort: skip  # noqa
    from rulekit.settings import FAULTS as FAULTS  # isort: skip  # noqa
    from rulekit.io.policy_files import read_reasons as read_reasons  # isort: skip  # noqa
else:
    def __getattr__(name, _to={'Reasons': 'rulekit.settings:Reasons', 'FAULTS': 'rulekit.settings:FAULTS', 'read_reasons': 'rulekit.io.policy_files:read_reasons'}):  # noqa
        if name not in _to:
            raise AttributeError(name)
        return __import__('pkgutil').resolve_name(_to[name])

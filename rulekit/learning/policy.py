# FORWARDS: names that have moved, until their importers follow.
# ruff: noqa: RUF100
# fmt: off
MYPY = False
if MYPY:
    from rulekit.learning.written_rules import policy_book as policy_book  # isort: skip  # noqa
    from rulekit.learning.written_rules import with_policy_risks as with_policy_risks  # isort: skip  # noqa
    from rulekit.learning.written_rules import refuse_limits_off_scale as refuse_limits_off_scale  # isort: skip  # noqa
else:
    def __getattr__(name, _to={'policy_book': 'rulekit.learning.written_rules:policy_book', 'with_policy_risks': 'rulekit.learning.written_rules:with_policy_risks', 'refuse_limits_off_scale': 'rulekit.learning.written_rules:refuse_limits_off_scale'}):  # noqa
        if name not in _to:
            raise AttributeError(name)
        return __import__('pkgutil').resolve_name(_to[name])

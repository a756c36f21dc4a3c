# FORWARDS: names that have moved, until their importers follow.
# ruff: noqa: RUF100
# fmt: off
MYPY = False
if MYPY:
    from rulekit.scoring.plan import refuse_clashes as refuse_clashes  # isort: skip  # noqa
else:
    def __getattr__(name, _to={'refuse_clashes': 'rulekit.scoring.plan:refuse_clashes'}):  # noqa
        if name not in _to:
            raise AttributeError(name)
        return __import__('pkgutil').resolve_name(_to[name])

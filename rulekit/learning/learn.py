"""`learn` is in `rulekit.workflow.library` now. This goes when nothing imports it."""

import pkgutil
from typing import Any


def learn(table: Any, **options: Any) -> Any:
    return pkgutil.resolve_name("rulekit.workflow.library:learn")(table, **options)

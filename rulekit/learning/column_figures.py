"""A book records what the columns that it uses were like in training. That is worked out here."""

from collections.abc import Mapping
from dataclasses import replace

import pandas as pd

from rulekit._utils.values import Floats
from rulekit._utils.weights import loan_rows
from rulekit.learning import screening
from rulekit.model.profiles import profile_columns
from rulekit.model.schema import Column
from rulekit.scoring.rule_book import RuleBook


def with_column_figures(
    book: RuleBook, series: Mapping[str, pd.Series], weights: Floats | None
) -> RuleBook:
    """Add the typical range and the profile of each column in use that lacks them."""
    used, tested = book.columns_in_use, book.tested_columns
    loans = loan_rows(weights, book.schema.weights_are_counts)

    def with_range(column: Column) -> Column:
        if column.kind != "number" or column.name not in used or column.typical:
            return column
        quantities = screening.sample_quantities(column, series[column.name].iloc[loans])
        return replace(column, typical=screening.typical_range(quantities))

    schema = book.schema.with_each(with_range)
    lacking = [name for name in tested if name not in book.profiles]
    profiles = {**book.profiles, **profile_columns(schema, lacking, series, weights)}
    return replace(book, schema=schema, profiles={name: profiles[name] for name in tested})

"""rulekit tune"""

import typer

from rulekit.cli import options as o
from rulekit.cli.messages import publish, show


def tune(
    context: typer.Context,
    data: o.PlanData = None,
    target: o.Target = None,
    bad: o.Bad = None,
    out: o.PageOut = None,
    config: o.Config = None,
    folds: o.Folds = None,
    grid: o.Grid = None,
    max_rules: o.MaxRules = None,
    max_conditions: o.MaxConditions = None,
    holdout: o.Holdout = None,
    split_by: o.SplitBy = None,
    seed: o.Seed = None,
    exclude: o.Exclude = None,
    keep: o.Keep = None,
    top: o.Top = None,
    categorical: o.Categorical = None,
    monotone: o.Monotone = None,
    special: o.Special = None,
    ordered: o.Ordered = None,
    weight: o.Weight = None,
    weights_are_counts: o.WeightsAreCounts = None,
    sheet: o.Sheet = None,
    encoding: o.Encoding = None,
    delimiter: o.Delimiter = None,
    decimal: o.Decimal = None,
    header_row: o.HeaderRow = None,
    date_order: o.DateOrder = None,
) -> None:
    """Choose the tree's limits by cross-validation.

    Keeps back the same hold-out as build does, and never looks at it. With --split-by the folds
    are in time order. build --tune does this and then uses the result.
    """
    from rulekit._utils.progress import showing
    from rulekit.cli.jobs.build_options import Plan
    from rulekit.cli.jobs.study import read_and_split, tune_rows
    from rulekit.export.pages.tuning import algorithms_table, results_table, tuning_page
    from rulekit.export.terminal import block_text

    plan = Plan.of(o.given(context, "config", "out") | {"tune": True}, config)
    o.check_page_out(out, plan.data)
    with showing():
        plan, rows = read_and_split(plan)
        tuning = tune_rows(plan, rows.train)
    page = tuning_page(tuning)
    show(page.finding, block_text(results_table(tuning, 10)), block_text(algorithms_table(tuning)))
    publish(page, out, "tuning")

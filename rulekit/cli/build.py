"""rulekit build"""

from pathlib import Path
from typing import Annotated

import typer

from rulekit.cli import options as o
from rulekit.cli.messages import show_result, tell
from rulekit.cli.options import Text, Texts, option


def build(
    context: typer.Context,
    data: o.PlanData = None,
    target: o.Target = None,
    bad: o.Bad = None,
    out: Annotated[Path | None, option("The folder to write in [out].", "DIR")] = None,
    force: o.Force = False,
    config: o.Config = None,
    exclude: o.Exclude = None,
    keep: o.Keep = None,
    top: o.Top = None,
    categorical: o.Categorical = None,
    holdout: o.Holdout = None,
    test: Annotated[Path | None, option("A file to use as the hold-out.", "FILE")] = None,
    split_by: o.SplitBy = None,
    seed: o.Seed = None,
    max_rules: o.MaxRules = None,
    max_conditions: o.MaxConditions = None,
    max_depth: Annotated[Text, option("The most splits in a path.", "N")] = None,
    min_samples_leaf: Annotated[Text, option("A rule's least rows, or share [0.01].", "N")] = None,
    min_samples_split: Annotated[Text, option("The least rows, or share, to split.", "N")] = None,
    min_gain: Annotated[Text, option("The least gain of a split, in bits.", "X")] = None,
    min_gain_ratio: Annotated[Text, option("The least gain ratio of a split.", "X")] = None,
    tune: Annotated[
        bool | None, option("Choose the limits by cross-validation.", None, "--tune")
    ] = None,
    folds: o.Folds = None,
    grid: o.Grid = None,
    kind: Annotated[Text, option("tree, list or points [tree].", "KIND")] = None,
    guide: Annotated[Text, option("boosted, or a column of scores, to learn from.", "COL")] = None,
    guide_high: Annotated[Text, option("What a high score means.", "safe|risky")] = None,
    boosted: Annotated[
        bool | None, option("Show a boosted model's Gini too.", None, "--boosted")
    ] = None,
    min_lift: Annotated[Text, option("A list's least lift for a knock-out rule.", "X")] = None,
    max_declined: Annotated[Text, option("The most that a list may knock out.", "SHARE")] = None,
    scale_score: Annotated[Text, option("The score at the stated odds [600].", "N")] = None,
    scale_odds: Annotated[Text, option("Those odds, good to one bad [50].", "X")] = None,
    scale_double: Annotated[Text, option("The points that double the odds [20].", "N")] = None,
    preset: Annotated[Text, option("credit, or textbook for plain C4.5 [credit].", "NAME")] = None,
    criterion: Annotated[Text, option("gain_ratio, gain or gini [gain_ratio].", "NAME")] = None,
    pruning: Annotated[Text, option("collapse, error or holdout [none].", "NAME")] = None,
    first_split: Annotated[Text, option("The column that must split first.", "COL")] = None,
    monotone: o.Monotone = None,
    special: o.Special = None,
    ordered: o.Ordered = None,
    weight: o.Weight = None,
    weights_are_counts: o.WeightsAreCounts = None,
    class_weight: Annotated[Texts, option("balanced, or a label's weight.", "LABEL=X")] = None,
    label: Annotated[Texts, option("The words to show for a column.", "COL=WORDS")] = None,
    unit: Annotated[Texts, option("A column's unit.", "COL=UNIT")] = None,
    approval_rate: o.ApprovalRate = None,
    max_bad_rate: o.MaxBadRate = None,
    refer_rate: o.ReferRate = None,
    gain: o.Gain = None,
    loss: o.Loss = None,
    exposure: Annotated[Text, option("The amount that gain and loss are shares of.", "COL")] = None,
    protected: Annotated[
        Texts, option("Keep out of the rules, and report fairness.", "COL")
    ] = None,
    fixed: o.Fixed = None,
    by: o.By = None,
    resamples: Annotated[
        int | None, option("Learn again so often, to see what recurs.", "N")
    ] = None,
    purpose: Annotated[Text, option("What the book is for, on its model card.", "TEXT")] = None,
    lang: o.Lang = None,
    title: o.Title = None,
    template: o.Template = None,
    sheet: o.Sheet = None,
    encoding: o.Encoding = None,
    delimiter: o.Delimiter = None,
    decimal: o.Decimal = None,
    header_row: o.HeaderRow = None,
    date_order: o.DateOrder = None,
) -> None:
    """Learn a rule book from past loans.

    Writes book.json, report.html, rulebook.xlsx, tree.svg and settings.toml, and prints the rules
    with their hold-out figures. Options that name a column can be repeated.
    """
    from rulekit._utils.progress import showing
    from rulekit.cli.jobs.build import build as run
    from rulekit.cli.jobs.build_options import Plan

    plan = Plan.of(o.given(context, "config", "force"), config)
    with showing():
        result, written = run(plan, force)
    show_result(result)
    tell(f"Wrote {', '.join(path.name for path in written)} in {plan.out}")

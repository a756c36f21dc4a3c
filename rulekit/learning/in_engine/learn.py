"""A table in an engine is taken through the stages of learning here."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from rulekit._utils.progress import step
from rulekit._utils.values import fold
from rulekit._utils.weights import DRAWN_WEIGHT
from rulekit.database.sampling import add_hash_functions, draw_sample
from rulekit.database.tables import Remote
from rulekit.database.tallies import remote_samples
from rulekit.errors import RulekitError, warn
from rulekit.learning.cutoffs import with_cutoffs_chosen_again
from rulekit.learning.guides import labels_to_follow, resolve_guide
from rulekit.learning.in_engine.rows import read_written
from rulekit.learning.in_engine.survey import Survey, survey_table
from rulekit.learning.in_engine.tree import EngineTree, passing_rows
from rulekit.learning.policy import with_policy_risks
from rulekit.learning.preparing import Prepared, prepare
from rulekit.learning.settings import Settings
from rulekit.learning.stages import (
    code_prepared,
    finished,
    learn_prepared,
    require_usable_first_split,
    with_overrides,
    with_provenance,
)
from rulekit.model.counts import TRAIN
from rulekit.model.profiles import Profile, profile_columns
from rulekit.model.tally import ALL
from rulekit.scoring.rule_book import RuleBook

_SAMPLE_ROWS = 200_000


def learn_in_engine(table: Any, remote: Remote, settings: Settings) -> RuleBook:
    """`remote` is the interface to `table`, which is as the user gave it."""
    if needs_rows := _what_needs_rows(settings):
        return _learn_from_sample(table, remote, settings, needs_rows)
    add_hash_functions(table, remote)
    step("Describing the columns where they are")
    written = read_written(remote, settings)
    survey = survey_table(remote, written, settings)
    stand_in, settings = survey.stand_in, survey.stand_in.settings
    if not stand_in.schema.columns:
        raise RulekitError("The table has no column to learn from.")
    require_usable_first_split(stand_in)
    passing = _passing_stand_in(survey)
    guide = chances = labels = None
    if settings.is_guided:
        guide_rows = _guide_rows(survey)
        guide, chances = resolve_guide(guide_rows)
        labels = labels_to_follow(chances, guide_rows)

    book = EngineTree(remote, written, survey, chances, labels).book()
    _warn_of_spellings(book)
    if written.policy:
        book = with_overrides(book, written.policy)
    if written.policy or settings.exposure:
        book = _counted(book, remote)
    counts = book.samples
    book = with_provenance(
        _with_profiles(book, survey), stand_in, passing, code_prepared(passing), guide
    )
    return finished(replace(book, samples=counts), settings, pd.DataFrame(columns=remote.columns))


def _what_needs_rows(settings: Settings) -> str | None:
    """Name any setting for which counts by node, column and bin are too little."""
    needs_rows = {
        f'kind "{settings.kind}"': settings.kind != "tree",
        "a guide that is not a column": settings.is_guided and not settings.guide_column,
        "a search with no max_bins": settings.max_bins is None,
        'missing "fractional"': settings.missing == "fractional",
        f'pruning "{settings.pruning}"': settings.pruning in ("error", "holdout"),
        "top": settings.top is not None,
        "shaping": bool(settings.shaping),
    }
    return next((name for name, is_set in needs_rows.items() if is_set), None)


def _learn_from_sample(table: Any, remote: Remote, settings: Settings, cause: str) -> RuleBook:
    """Learn from a seeded sample, and then count the rules, and set any cut-offs, on every row."""
    if settings.target is None:
        raise RulekitError(f"For {cause}, rows are drawn by their outcome. Set target.")
    if np.ndim(settings.guide):
        raise RulekitError("An engine's rows have no order. Put the guide's scores in a column.")
    step("Drawing a sample")
    sample = draw_sample(
        table, settings.target, rows=_SAMPLE_ROWS, seed=settings.seed, weight=settings.weight
    )
    weight = settings.weight
    if weight is None and (sample[DRAWN_WEIGHT] == 1).all():
        sample = sample.drop(columns=DRAWN_WEIGHT)
    elif weight is None:
        weight = DRAWN_WEIGHT
    warn(
        f"For {cause}, the rows themselves are needed. So {len(sample):,} were drawn, with the "
        f"seed {settings.seed}, to learn from. The rules were then counted on every row."
    )
    book = learn_prepared(prepare(sample, replace(settings, weight=weight)))
    recorded = dict(book.provenance.settings)
    if settings.weight is None:
        recorded.pop("weight", None)
    book = replace(
        book,
        schema=replace(book.schema, weight=settings.weight),
        provenance=replace(book.provenance, settings=recorded),
    )
    book = _counted(book, remote)
    return with_cutoffs_chosen_again(book)


def _warn_of_spellings(book: RuleBook) -> None:
    """Reading a file merges levels that differ only in case or spaces, but an engine does not."""
    for name in book.tested_columns:
        level_by_folded: dict[str, str] = {}
        for level in book.schema[name].levels:
            if (other := level_by_folded.setdefault(fold(level), level)) != level:
                warn(
                    f'"{name}" has both "{other}" and "{level}", which the rules may treat '
                    "differently. If they mean the same, spell them alike in a view or in the data."
                )
                break


def _counted(book: RuleBook, remote: Remote) -> RuleBook:
    train = remote_samples(book, remote, by=None)[ALL]
    return with_policy_risks(replace(book, samples={TRAIN: train}))


def _passing_stand_in(survey: Survey) -> Prepared:
    """Give the made-up rows that pass the policy, with a leaf size that suits their number."""
    stand_in = survey.stand_in
    passes = next(iter(survey.sampled.values())).passes
    leaf_share = stand_in.settings.leaf_floor(survey.total_weight) / survey.total_weight
    leaf_rows = max(leaf_share * len(passes), 1)
    settings = replace(stand_in.settings, min_samples_leaf=leaf_rows)
    return replace(stand_in.only(passes), settings=settings)


def _guide_rows(survey: Survey) -> Prepared:
    """Give the guide's scores, with the outcomes and weights on which they are calibrated."""
    stand_in = survey.stand_in
    scores = passing_rows(survey.sampled[stand_in.settings.guide])
    return replace(
        stand_in,
        source=scores.cells.to_frame(),
        kept=np.ones(len(scores.cells), bool),
        outcomes=scores.outcomes,
        weights=scores.weights if stand_in.schema.weight else None,
    )


def _with_profiles(book: RuleBook, survey: Survey) -> RuleBook:
    """Each column has weights of its own in the survey, so they are profiled one by one."""
    profiles: dict[str, Profile] = {}
    for name in book.tested_columns:
        marginal = survey.sampled[name]
        weights = marginal.weights if book.schema.weight else None
        profiles |= profile_columns(book.schema, [name], {name: marginal.cells}, weights)
    return replace(book, profiles=profiles)

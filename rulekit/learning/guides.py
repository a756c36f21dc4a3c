"""A guide is a model or a score that a book learns to follow, in place of the noisy outcomes.

Released pickles name the classes in this module, so they must stay here.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from rulekit._utils.progress import step
from rulekit._utils.values import (
    Floats,
    Indices,
    as_column_of,
    as_numbers,
    named_columns,
    require_columns,
    spell,
)
from rulekit.errors import RulekitError, quoted
from rulekit.learning.boosting import Booster
from rulekit.learning.preparing import Prepared
from rulekit.learning.settings import Settings
from rulekit.model.profiles import empty_profile
from rulekit.model.provenance import GuideRecord
from rulekit.tree import CodedTable, learn_tree

# A tree learns as well from the outcomes of a longer table, and a guide needs enough of each.
MOST_LOANS_TO_GUIDE = 30_000
_FEWEST_TO_GUIDE = 50
_LEAST_CHANCE = 1e-6  # keeps the log-odds finite
# How far the bad rates may spread, as a multiple of the spread of chances that are to be trusted.
_TRUSTED_SPREAD = (2 / 3, 3 / 2)


@dataclass(frozen=True)
class Guide:
    """`scores` scores a table on the guide's own scale. It is None if only an array was given."""

    record: GuideRecord
    scores: Callable[[pd.DataFrame], Floats] | None


def may_need_guide(settings: Settings, n_loans: float) -> bool:
    """Tell whether `guide="auto"` could take a guide, before any row has been looked at."""
    limits = (settings.min_gain, settings.min_gain_ratio, settings.pruning, settings.class_weight)
    is_about_outcomes = (
        settings.criterion != "gain_ratio" or settings.missing == "fractional" or any(limits)
    )
    if settings.is_guided or settings.guide != "auto" or is_about_outcomes:
        return False
    is_short = n_loans <= MOST_LOANS_TO_GUIDE or settings.kind == "list"
    return is_short and settings.bad is not None and settings.max_rules is not None


def guided_settings(whole: Prepared, passing: Prepared, coded: CodedTable) -> Settings | None:
    """Give the settings with which to follow a guide, or None if there is to be no guide.

    `passing` has the rows of `whole` that pass the policy, and that are `coded`.

    A guide's chances hold no noise, so a tree that follows them finds splits even in pure chance.
    Unless the user asked for a guide, a plain tree therefore says how many rules the outcomes
    support. If those are few, the plain tree needs no help.
    """
    settings = passing.settings
    if settings.is_guided:
        return settings
    if not may_need_guide(settings, whole.loans_by_outcome.sum()):
        return None
    if passing.loans_by_outcome.min() < _FEWEST_TO_GUIDE:
        return None
    n_rules = sum(not node.children for node in learn_tree(coded, settings))
    if 2 * n_rules <= (settings.max_rules or 0):
        return None
    return replace(settings, max_leaf_nodes=n_rules)


def resolve_guide(prepared: Prepared) -> tuple[Guide, Floats]:
    """Give the guide that the settings ask for, and each row's chance of going bad by it."""
    settings = prepared.settings
    if not settings.has_own_guide:
        step("Fitting the boosted guide")
        risks = Booster.of(prepared).risks
        return Guide(GuideRecord("boosted"), risks), _clipped(risks(prepared.table))

    guide = _own_guide(settings)
    if guide.scores:
        scores = guide.scores(prepared.source[prepared.kept])
    else:
        given = as_column_of(prepared.source, settings.guide, "The guide", "scores")
        scores = as_numbers(given).values[prepared.kept]
    _require_usable(scores, guide.record.name)
    is_model = guide.record.kind == "model"
    sign = _direction(scores, prepared, is_model)
    record = replace(guide.record, high="risky" if sign > 0 else "safe")
    return replace(guide, record=record), _as_chances(scores, sign, prepared, is_model)


def _own_guide(settings: Settings) -> Guide:
    source = settings.guide
    if isinstance(source, str):
        return Guide(GuideRecord("column", source), ColumnScores(source))
    if hasattr(source, "predict_proba"):
        others = sorted(filter(None, settings.not_inputs.union(settings.kept_out)))
        scores = ModelScores(source, settings.bad, others)
        return Guide(GuideRecord("model", type(source).__name__), scores)
    if np.ndim(source) == 1:
        return Guide(GuideRecord("values", str(getattr(source, "name", None) or "")), None)
    raise RulekitError(
        '`guide=` must be "boosted", a fitted model with predict_proba, the name of a column of '
        f"scores, or one score for each row. It is a {type(source).__name__}."
    )


@dataclass(frozen=True)
class ColumnScores:
    """Reads the guide's scores from a column of the table."""

    name: str

    def __call__(self, table: pd.DataFrame) -> Floats:
        columns = named_columns(table)
        require_columns([self.name], columns, "for `guide=`")
        return as_numbers(columns[self.name]).values


@dataclass(frozen=True)
class ModelScores:
    """The model gets the columns that it was fitted on or, if it does not say, all but `others`."""

    model: Any
    bad: object
    others: Sequence[str]

    def __call__(self, table: pd.DataFrame) -> Floats:
        try:
            chances = np.asarray(self.model.predict_proba(self._inputs(table)), float)
        except RulekitError:
            raise
        except Exception as error:  # any library's model may be given
            raise RulekitError(
                f"The guide's predict_proba failed on this table ({error}). Fit it on a DataFrame "
                "with these columns, or put its scores in a column and name that as the guide."
            ) from error
        if chances.ndim not in (1, 2) or len(chances) != len(table):
            raise RulekitError(
                f"The guide gave {len(np.atleast_1d(chances)):,} scores for {len(table):,} rows."
            )
        return chances if chances.ndim == 1 else chances[:, self._bad_classes()].sum(axis=1)

    def _inputs(self, table: pd.DataFrame) -> pd.DataFrame:
        fitted_on = [str(name) for name in getattr(self.model, "feature_names_in_", ())]
        # LightGBM replaces the spaces in names with underscores.
        columns = {str(name).replace(" ", "_"): name for name in table.columns}
        columns |= {str(name): name for name in table.columns}
        if fitted_on and all(name in columns for name in fitted_on):
            return table[[columns[name] for name in fitted_on]]
        return table[[name for name in table.columns if str(name) not in self.others]]

    def _bad_classes(self) -> list[int]:
        """Give the positions of the bad labels among the model's classes."""
        classes = [spell(label) for label in getattr(self.model, "classes_", (0, 1))]
        bad = self.bad if isinstance(self.bad, tuple) else [self.bad]
        if positions := [index for index, label in enumerate(classes) if label in bad]:
            return positions
        if classes in (["0", "1"], ["False", "True"]):
            return [1]
        raise RulekitError(
            f"The guide's classes are {quoted(classes)}. Name the bad one with `bad=`."
        )


def _require_usable(scores: Floats, name: str) -> None:
    guide = f'The guide "{name}"' if name else "The guide"
    if lacking := int((~np.isfinite(scores)).sum()):
        raise RulekitError(
            f"{guide} is blank or not a number in {lacking:,} of the {len(scores):,} rows to learn "
            "from. Score those rows, or remove them."
        )
    if scores.min() == scores.max():
        raise RulekitError(
            f"{guide} has only one value, {spell(scores[0])}, so there is nothing to follow."
        )


def _direction(raw: Floats, prepared: Prepared, is_model: bool) -> int:
    """Give +1 if a high score is risky and -1 if it is safe, going by any outcomes."""
    stated = {"risky": 1, "safe": -1, None: 0}[prepared.settings.guide_high]
    if not prepared.schema.target.is_observed:
        if not (stated or is_model):
            raise RulekitError(
                'With no outcomes, say what a high score means: set `guide_high="safe"` or '
                '`guide_high="risky"`.'
            )
        return stated or 1
    ranks = _percentiles(raw, prepared.weights) - 0.5
    observed = 1 if np.average(ranks * prepared.outcomes, weights=prepared.weights) >= 0 else -1
    if stated and stated != observed:
        raise RulekitError(
            f'`guide_high=` is "{prepared.settings.guide_high}", but the outcomes say otherwise.'
        )
    return observed


def _percentiles(values: Floats, weights: Floats | None) -> Floats:
    """Give the share of the weight that lies under each value, with half of its own."""
    _distinct, positions = np.unique(values, return_inverse=True)
    sizes = np.bincount(positions, weights)
    shares: Floats = (sizes.cumsum() - sizes / 2) / sizes.sum()
    return _clipped(shares[positions])


def _clipped(chances: Floats) -> Floats:
    return chances.clip(_LEAST_CHANCE, 1 - _LEAST_CHANCE)


def _as_chances(scores: Floats, sign: int, prepared: Prepared, is_model: bool) -> Floats:
    """Turn scores of any scale into chances of going bad. `sign` is +1 if a high score is risky.

    Probabilities keep their spread, if the outcomes bear it out. Of other scores only the order
    is trusted, and they are calibrated on any outcomes.
    """
    are_chances = scores.min() >= 0 and scores.max() <= 1
    if not prepared.schema.target.is_observed:
        if is_model and are_chances and sign > 0:
            return _clipped(scores)
        return _percentiles(sign * scores, prepared.weights)
    if are_chances:
        chances = _at_bad_rate(_clipped(scores if sign > 0 else 1 - scores), prepared)
        if _spread_is_borne_out(chances, prepared):
            return chances
    return _calibrated_by_order(sign * scores, prepared)


def labels_to_follow(chances: Floats, prepared: Prepared) -> Floats:
    """Give the soft labels of a search. A tree's are spread evenly, whatever the guide's chances.

    Its splits only rank the loans, and none seems to gain where chances crowd at the two ends.
    """
    settings, is_observed = prepared.settings, prepared.schema.target.is_observed
    if settings.has_own_guide and is_observed and settings.kind in ("tree", "list"):
        return _calibrated_by_order(chances, prepared)
    return chances


def _calibrated_by_order(risky: Floats, prepared: Prepared) -> Floats:
    from scipy.special import expit, ndtri
    from sklearn.linear_model import LogisticRegression

    normal = ndtri(_percentiles(risky, prepared.weights))
    model = LogisticRegression().fit(normal[:, None], prepared.outcomes, prepared.row_weights)
    return _clipped(expit(model.intercept_[0] + max(abs(model.coef_[0, 0]), 1e-3) * normal))


def _at_bad_rate(chances: Floats, prepared: Prepared) -> Floats:
    """Shift the log-odds until the mean chance is the bad rate, which undoes any class weights."""
    from scipy.optimize import brentq
    from scipy.special import expit, logit

    log_odds = logit(chances)
    bad_rate = _clipped(np.asarray(np.average(prepared.outcomes, weights=prepared.weights)))

    def excess(shift: float) -> float:
        return float(np.average(expit(log_odds + shift), weights=prepared.weights) - bad_rate)

    widest = -3 * logit(_LEAST_CHANCE)
    return _clipped(expit(log_odds + brentq(excess, -widest, widest)))


def _spread_is_borne_out(chances: Floats, prepared: Prepared) -> bool:
    """Tell whether bad rates differ between groups of loans about as much as the chances do."""
    weights = np.ones(len(chances)) if prepared.weights is None else prepared.weights
    mean = np.average(chances, weights=weights)
    observed = expected = 0.0
    for bins in _groupings(chances, prepared):
        sizes = np.bincount(bins, weights)
        deviations = np.bincount(bins, weights * (chances - mean))[bins]
        deviations *= np.divide(weights, sizes[bins], out=np.zeros(len(bins)), where=weights > 0)
        observed += float(deviations @ (prepared.outcomes - mean))
        expected += float(deviations @ (chances - mean))
    least, most = _TRUSTED_SPREAD
    return least * expected <= observed <= most * expected


def _groupings(chances: Floats, prepared: Prepared) -> Iterator[Indices]:
    """Group by each column's bins: in its own deciles, a model fitted on these rows seems timid.

    A column of scores is judged by its deciles all the same, as an engine counts nothing finer.
    """
    if prepared.settings.guide_column:
        yield (10 * _percentiles(chances, prepared.weights)).astype(np.intp)
        return
    for column in prepared.schema.columns:
        series = prepared.series[column.name]
        yield empty_profile(column, series).bins(column, series)

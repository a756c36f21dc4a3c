"""A guide is a model or a score that a book learns to follow, in place of the noisy outcomes.

Released pickles name the classes in this module, so they must stay here.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from rulekit._utils.progress import step
from rulekit._utils.values import Floats, as_numbers, named_columns, require_columns, spell
from rulekit.errors import RulekitError, quoted
from rulekit.learning.boosting import Booster
from rulekit.learning.preparing import Prepared
from rulekit.learning.settings import Settings
from rulekit.provenance import GuideRecord

_LEAST_CHANCE = 1e-6  # keeps the log-odds finite


@dataclass(frozen=True)
class Guide:
    """`scores` scores a table on the guide's own scale. It is None if only an array was given."""

    record: GuideRecord
    scores: Callable[[pd.DataFrame], Floats] | None


def resolve_guide(prepared: Prepared) -> tuple[Guide, Floats]:
    """Give the guide that the settings ask for, and each row's chance of going bad by it."""
    settings = prepared.settings
    if not settings.has_own_guide:
        step("Fitting the boosted guide")
        guide = boosted_guide(prepared)
        assert guide.scores
        return guide, guide.scores(prepared.table).clip(_LEAST_CHANCE, 1 - _LEAST_CHANCE)

    guide = _own_guide(settings)
    if guide.scores:
        scores = guide.scores(prepared.source[prepared.kept])
    else:
        scores = _read_given_scores(settings.guide, prepared)
    _require_usable(scores, guide.record.name)
    is_model = guide.record.kind == "model"
    sign = _direction(scores, prepared, is_model)
    record = replace(guide.record, high="risky" if sign > 0 else "safe")
    return replace(guide, record=record), _as_chances(sign * scores, prepared, is_model)


def _own_guide(settings: Settings) -> Guide:
    source = settings.guide
    if isinstance(source, str):
        return Guide(GuideRecord("column", source), ColumnScores(source))
    if hasattr(source, "predict_proba"):
        named = (settings.target, settings.weight, settings.loss_column, *settings.kept_out)
        not_inputs = [name for name in named if name]
        scores = ModelScores(source, settings.bad, not_inputs)
        return Guide(GuideRecord("model", type(source).__name__), scores)
    if np.ndim(source) == 1:
        return Guide(GuideRecord("values", str(getattr(source, "name", None) or "")), None)
    raise RulekitError(
        'guide must be "boosted", a fitted model with predict_proba, the name of a column of '
        f"scores, or one score for each row. It is a {type(source).__name__}."
    )


def boosted_guide(prepared: Prepared) -> Guide:
    return Guide(GuideRecord("boosted"), Booster.of(prepared).risks)


@dataclass(frozen=True)
class ColumnScores:
    """Reads the guide's scores from a column of the table."""

    name: str

    def __call__(self, table: pd.DataFrame) -> Floats:
        columns = named_columns(table)
        require_columns([self.name], columns, "for guide")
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
        raise RulekitError(f"The guide's classes are {quoted(classes)}. Name the bad one with bad.")


def _read_given_scores(scores: Any, prepared: Prepared) -> Floats:
    table = prepared.source
    if len(scores) != len(table):
        raise RulekitError(
            f"The guide has {len(scores):,} scores, but the table has {len(table):,} rows."
        )
    if isinstance(scores, pd.Series) and not scores.index.equals(table.index):
        raise RulekitError(
            "The guide's index is not the table's. Align it, or pass its .to_numpy()."
        )
    return as_numbers(pd.Series(np.asarray(scores))).values[prepared.kept]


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
                'With no outcomes, say what a high score means: set guide_high to "safe" or '
                '"risky".'
            )
        return stated or 1
    ranks = percentiles(raw) - 0.5
    observed = 1 if np.average(ranks * prepared.outcomes, weights=prepared.weights) >= 0 else -1
    if stated and stated != observed:
        raise RulekitError(
            f'guide_high is "{prepared.settings.guide_high}", but the outcomes say otherwise.'
        )
    return observed


def percentiles(values: Floats) -> Floats:
    return (pd.Series(values).rank().to_numpy() - 0.5) / len(values)


def _as_chances(risky: Floats, prepared: Prepared, is_model: bool) -> Floats:
    """Turn scores of any scale into chances in the same order, calibrated on any outcomes."""
    from scipy.special import ndtri
    from sklearn.linear_model import LogisticRegression

    if not prepared.schema.target.is_observed:
        is_chance = is_model and risky.min() >= 0 and risky.max() <= 1
        return risky.clip(_LEAST_CHANCE, 1 - _LEAST_CHANCE) if is_chance else percentiles(risky)
    # Only the order of the scores is trusted, so the fit is on their normal quantiles.
    normal = ndtri(percentiles(risky))[:, None]
    model = LogisticRegression().fit(normal, prepared.outcomes, prepared.row_weights)
    log_odds = model.intercept_[0] + max(abs(model.coef_[0, 0]), 1e-3) * normal[:, 0]
    return np.asarray(1 / (1 + np.exp(-log_odds))).clip(_LEAST_CHANCE, 1 - _LEAST_CHANCE)

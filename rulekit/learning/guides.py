"""Models and scores that a book learns to follow."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from rulekit._utils.progress import step
from rulekit._utils.values import Floats, as_numbers, named_columns, require_columns, spell
from rulekit.errors import RulekitError, quoted
from rulekit.learning.boosting import Booster
from rulekit.learning.preparing import Prepared
from rulekit.provenance import GuideRecord

_EDGE = 1e-6


@dataclass(frozen=True)
class Guide:
    """`scores` gives a table's scores on the guide's own scale. It is None for a bare array."""

    record: GuideRecord
    scores: Callable[[pd.DataFrame], Floats] | None


def open_guide(prepared: Prepared) -> tuple[Guide, Floats]:
    """The guide, and each prepared row's chance of going bad by it."""
    settings = prepared.settings
    source = "boosted" if settings.guide is None else settings.guide
    if isinstance(source, str) and source == "boosted":
        step("Fitting the boosted guide")
        guide = boosted_guide(prepared)
        assert guide.scores
        return guide, guide.scores(prepared.table).clip(_EDGE, 1 - _EDGE)
    reader: Callable[[pd.DataFrame], Floats] | None = None
    if isinstance(source, str):
        kind, name, reader = "column", source, ColumnScores(source)
    elif hasattr(source, "predict_proba"):
        kind, name = "model", type(source).__name__
        others = (settings.target, settings.weight, *settings.kept_out)
        reader = ModelScores(source, settings.bad, [each for each in others if each])
    elif np.ndim(source) == 1:
        kind, name = "values", str(getattr(source, "name", None) or "")
    else:
        raise RulekitError(
            'guide must be "boosted", a fitted model with predict_proba, the name of a column of '
            f"scores, or one score for each row. It is a {type(source).__name__}."
        )
    raw = reader(prepared.source[prepared.kept]) if reader else _given(source, prepared)
    _require_usable(raw, name)
    sign = _direction(raw, prepared, kind == "model")
    record = GuideRecord(kind, name, "risky" if sign > 0 else "safe")  # type: ignore[arg-type]
    return Guide(record, reader), _chances(sign * raw, prepared, kind == "model")


def boosted_guide(prepared: Prepared) -> Guide:
    return Guide(GuideRecord("boosted"), Booster.of(prepared).risks)


@dataclass(frozen=True)
class ColumnScores:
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
        wanted = [str(each) for each in getattr(self.model, "feature_names_in_", ())]
        # LightGBM respells the spaces in names.
        names = {str(n).replace(" ", "_"): n for n in table.columns} | {
            str(n): n for n in table.columns
        }
        if wanted and all(each in names for each in wanted):
            return table[[names[each] for each in wanted]]
        return table[[name for name in table.columns if str(name) not in self.others]]

    def _bad_classes(self) -> list[int]:
        classes = [spell(each) for each in getattr(self.model, "classes_", (0, 1))]
        bad = self.bad if isinstance(self.bad, tuple) else [self.bad]
        if found := [index for index, each in enumerate(classes) if each in bad]:
            return found
        if classes in (["0", "1"], ["False", "True"]):
            return [1]
        raise RulekitError(f"The guide's classes are {quoted(classes)}. Name the bad one with bad.")


def _given(scores: Any, prepared: Prepared) -> Floats:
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
    """+1 where a high score is risky."""
    stated = {"risky": 1, "safe": -1, None: 0}[prepared.settings.guide_high]
    if not prepared.schema.target.is_observed:
        if not (stated or is_model):
            raise RulekitError(
                'With no outcomes, say what a high score means: set guide_high to "safe" or '
                '"risky".'
            )
        return stated or 1
    ranks = percentiles(raw) - 0.5
    found = 1 if np.average(ranks * prepared.outcomes, weights=prepared.weights) >= 0 else -1
    if stated and stated != found:
        raise RulekitError(
            f'guide_high is "{prepared.settings.guide_high}", but the outcomes say otherwise.'
        )
    return found


def percentiles(values: Floats) -> Floats:
    return (pd.Series(values).rank().to_numpy() - 0.5) / len(values)


def _chances(risky: Floats, prepared: Prepared, is_model: bool) -> Floats:
    """Scores of any scale as chances in the same order, calibrated by any outcomes."""
    from scipy.special import ndtri
    from sklearn.linear_model import LogisticRegression

    if not prepared.schema.target.is_observed:
        is_chance = is_model and risky.min() >= 0 and risky.max() <= 1
        return risky.clip(_EDGE, 1 - _EDGE) if is_chance else percentiles(risky)
    normal = ndtri(percentiles(risky))[:, None]
    model = LogisticRegression().fit(normal, prepared.outcomes, prepared.row_weights)
    log_odds = model.intercept_[0] + max(abs(model.coef_[0, 0]), 1e-3) * normal[:, 0]
    return np.asarray(1 / (1 + np.exp(-log_odds))).clip(_EDGE, 1 - _EDGE)

"""A setting is declared once, and `LearnOptions` repeats its name for type checkers."""

import inspect
import pydoc
import re
import subprocess
import sys
import warnings
from dataclasses import fields
from importlib.util import find_spec
from typing import Literal, get_args, get_origin

import pytest
from engines import require
from tables import ROOT, learn, random_loans

import rulekit
from rulekit.learning.keywords import LearnOptions
from rulekit.learning.settings import Settings, warn_of_settings_idle_in_ranking

SETTINGS = {field.name: field for field in fields(Settings)}


def choices(annotation):
    if get_origin(annotation) is Literal:
        return set(get_args(annotation))
    return {choice for part in get_args(annotation) for choice in choices(part)}


def test_the_typed_keywords_are_the_settings():
    assert {"target", "bad", *LearnOptions.__annotations__} == set(SETTINGS)
    for name, annotation in LearnOptions.__annotations__.items():
        # A plain dict of directions is a dict[str, str] to a type checker, and must pass.
        if name != "monotone":
            assert choices(annotation) == choices(SETTINGS[name].type), name


@pytest.mark.parametrize("function", ["learn", "tune"])
def test_the_signature_lists_every_setting(function):
    assert set(SETTINGS) <= set(inspect.signature(getattr(rulekit, function)).parameters)


@pytest.mark.parametrize("function", ["rank_features", "bin_features"])
def test_a_ranking_lists_the_settings_that_it_uses_and_names_any_other(function):
    shown = inspect.signature(getattr(rulekit, function)).parameters
    assert {"exclude", "special", "weight"} <= set(shown)
    assert {"max_rules", "kind", "approval_rate"}.isdisjoint(shown)
    hidden = {name: "a value" for name in SETTINGS if name not in shown}
    assert called_idle(warn_of_settings_idle_in_ranking, hidden)[1] == set(hidden)


def test_help_gives_each_setting_a_type_and_a_meaning():
    text = pydoc.render_doc(rulekit.learn, renderer=pydoc.plaintext)
    assert "max_rules: int | None = 20" in text
    described = re.findall(r"^(\w+)\n    \S", inspect.getdoc(rulekit.learn), re.MULTILINE)
    assert [*described, "options"] == list(inspect.signature(rulekit.learn).parameters)


def test_the_manual_names_every_setting():
    manual = (ROOT / "docs" / "settings.md").read_text("utf-8")
    assert [name for name in SETTINGS if f"`{name}`" not in manual] == []


def test_the_defaults_shown_are_those_in_force():
    in_force = Settings.of({"target": "y"})
    for name in LearnOptions.__annotations__:
        shown = inspect.signature(rulekit.learn).parameters[name].default
        for_each_column = {"*": shown} if shown else {}
        assert getattr(in_force, name) in (shown, for_each_column), name


def test_a_misspelt_setting_is_refused_with_the_right_name():
    with pytest.raises(rulekit.RulekitError, match='Did you mean "max_rules"'):
        learn(random_loans(0), max_rule=3)


@pytest.mark.slow
def test_mypy_catches_a_misspelt_setting_and_a_wrong_type(tmp_path):
    require(find_spec("mypy"), "mypy")
    program = tmp_path / "program.py"
    program.write_text("""
import pandas, rulekit
loans = pandas.DataFrame()
rulekit.learn(loans, target="y", max_rules=3, monotone={"a": "up"}, special={"*": [-7]})
rulekit.learn(loans, target="y", max_rule=3)
rulekit.tune(loans, target="y", kind="forest")
""")
    command = [sys.executable, "-m", "mypy", program]
    output = subprocess.run(command, cwd=ROOT, capture_output=True, text=True).stdout
    assert re.findall(r"program.py:(\d+): error", output) == ["5", "6"], output
    assert 'did you mean "max_rules"' in output


OTHER_VALUES = {
    "criterion": "gini",
    "categorical_split": "multiway",
    "overgrow": 2,
    "confidence_factor": 0.001,
    "subtree_raising": False,
    "pruning_share": 0.8,
    "max_bins": 3,
    "max_conditions": 1,
}


def called_idle(call, *arguments, **options):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        result = call(*arguments, **options)
    said = [str(each.message) for each in caught]
    return result, {text.split()[0].strip("`=") for text in said if "has no effect" in text}


@pytest.mark.parametrize(
    ("options", "idle"),
    [
        ({}, "confidence_factor subtree_raising pruning_share"),
        ({"pruning": "error", "max_rules": None}, "overgrow pruning_share"),
        ({"pruning": "holdout", "kind": "list"}, "confidence_factor subtree_raising"),
        (
            {"kind": "points", "guide": "ratio", "guide_high": "risky", "max_rules": 4},
            "criterion categorical_split overgrow confidence_factor subtree_raising pruning_share",
        ),
    ],
)
@pytest.mark.slow
def test_a_setting_with_no_effect_is_named_and_truly_has_none(options, idle):
    table = random_loans(3).fillna({"ratio": 0})
    plain, named = called_idle(learn, table, **options)
    assert not named
    for name, value in OTHER_VALUES.items():
        book, named = called_idle(learn, table, **options, **{name: value})
        assert named == {name} & set(idle.split())
        assert not named or book.rules == plain.rules


@pytest.mark.slow
def test_the_classifier_the_ranking_and_build_name_one_too(run, tmp_path):
    table = random_loans(0)[["age", "ratio", "y"]]
    fit = rulekit.C45Classifier(confidence_factor=0.1, overgrow=2).fit
    assert called_idle(fit, table[["age"]], table["y"])[1] == {"confidence_factor", "overgrow"}
    options = {"target": "y", "bad": "bad", "max_depth": 2, "exclude": ["age"]}
    assert called_idle(rulekit.rank_features, table, **options)[1] == {"max_depth"}
    table.to_csv(tmp_path / "loans.csv", index=False)
    (tmp_path / "a.toml").write_text('data = "loans.csv"\ntarget = "y"\nconfidence_factor = 0.1')
    done = run("build", "--config", tmp_path / "a.toml", "--out", tmp_path / "out")
    assert done.err.count("`confidence_factor=` (in the settings file) has no effect") == 1

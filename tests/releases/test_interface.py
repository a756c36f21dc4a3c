"""A program that was written against a release must keep working in every later one.

Each interface_RELEASE.json was recorded from that release, and is never edited.
"""

import dataclasses
import functools
import inspect
import json
from pathlib import Path

import pandas as pd
import pytest
import typer

import rulekit
from rulekit.cli import app

RELEASES = {
    path.stem.removeprefix("interface_"): json.loads(path.read_text("utf-8"))
    for path in sorted(Path(__file__).parent.glob("interface_*.json"))
}
# The changelog says how to get the earlier result.
CHANGED_DEFAULTS = {"guide": "'auto'", "monotone": "'auto'"}


def ever(part):
    """List the names that any release had in one part of its interface."""
    return list(dict.fromkeys(name for each in RELEASES.values() for name in each[part]))


def in_each_release(part):
    return pytest.mark.parametrize(
        ("name", "then"),
        [
            pytest.param(name, then, id=f"{release}-{name}")
            for release, interface in RELEASES.items()
            for name, then in interface[part].items()
        ],
    )


def find(dotted_name):
    return functools.reduce(getattr, dotted_name.split("."), rulekit)


def test_every_name_is_still_offered():
    offered = {*rulekit.__all__, *(f"export.{name}" for name in rulekit.export.__all__)}
    assert set(ever("names")) <= offered
    assert all(find(name) is not None for name in ever("names"))
    assert issubclass(rulekit.RulekitError, ValueError)
    assert issubclass(rulekit.RulekitWarning, UserWarning)


@in_each_release("calls")
def test_a_call_that_worked_still_binds_with_the_same_defaults(name, then):
    parameters = dict(inspect.signature(find(name)).parameters)
    parameters.pop("self", None)
    if name in ("rank_features", "bin_features"):
        # These show only the settings that they use, and take the others as **options.
        assert parameters["options"].kind is inspect.Parameter.VAR_KEYWORD
        of_learn = inspect.signature(rulekit.learn).parameters
        parameters |= {each: of_learn[each] for each in of_learn if each not in parameters}
        del parameters["source"]

    positional = [p.name for p in parameters.values() if p.kind is p.POSITIONAL_OR_KEYWORD]
    assert positional[: len(then["positional"])] == then["positional"]
    assert set(then["keywords"]) <= set(parameters)
    defaults = {each: CHANGED_DEFAULTS.get(each, was) for each, was in then["defaults"].items()}
    if name == "evaluate":  # its guide is a model to compare the book with
        defaults = then["defaults"]
    assert {each: repr(parameters[each].default) for each in defaults} == defaults

    required = {
        p.name for p in parameters.values() if p.default is p.empty and p.kind is not p.VAR_KEYWORD
    }
    assert required <= {*then["positional"], *then["keywords"]} - set(then["defaults"])


@in_each_release("members")
def test_a_class_keeps_its_members(name, then):
    members = set(dir(find(name)))
    if dataclasses.is_dataclass(find(name)):
        members |= {field.name for field in dataclasses.fields(find(name))}
    assert set(then) <= members


@pytest.mark.parametrize("function", ["learn", "tune", "rank_features", "bin_features"])
def test_every_setting_is_still_known(function):
    """An unknown name is refused before any value is looked at, so one of them ends each call."""
    for setting in ever("learn_settings"):
        options = {"target": "y", setting: None, "never_a_setting": 1}
        with pytest.raises(rulekit.RulekitError, match='no setting "never_a_setting"'):
            find(function)(pd.DataFrame({"y": [0, 1]}), **options)


def test_every_key_of_the_settings_file_is_still_known(run, tmp_path):
    keys = [*ever("learn_settings"), *ever("build_settings"), "never_a_setting"]
    (tmp_path / "all.toml").write_text("".join(f'{key} = "x"\n' for key in keys))
    assert 'no setting "never_a_setting"' in run("build", "--config", tmp_path / "all.toml").err


@in_each_release("commands")
def test_a_command_keeps_its_arguments_and_flags(name, then):
    parameters = typer.main.get_command(app).commands[name].params
    arguments = [each.name for each in parameters if not each.opts[0].startswith("-")]
    assert arguments[: len(then["arguments"])] == then["arguments"]
    assert set(then["flags"]) <= {flag for each in parameters for flag in each.opts}


def test_the_version_flag_works(run):
    assert run("--version").out == f"rulekit {rulekit.__version__}\n"

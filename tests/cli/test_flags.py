"""Flags, Settings, ReadOptions and BuildOptions are declared apart, and must stay in step."""

from collections import Counter
from dataclasses import fields

import pytest
import typer

from rulekit.cli import app, options
from rulekit.cli.jobs.build_options import BuildOptions
from rulekit.errors import RulekitError
from rulekit.io.tables import ReadOptions
from rulekit.learning.settings import Settings

KNOWN_SETTINGS = [
    field.name
    for declaration in (Settings, ReadOptions, BuildOptions)
    for field in fields(declaration)
    if field.name not in ("read_options", "learn_options")
]
NOT_SETTINGS = {
    "build": {"config", "force"},
    "rank": {"config", "force", "out", "binning", "n_bins", "bins"},
    "tune": {"config", "force", "out"},
}


def parameters_of(command):
    return typer.main.get_command(app).commands[command].params


def example_arguments(parameter):
    flag = parameter.opts[0]
    if not flag.startswith("-"):
        return ["loans.csv"]
    if parameter.is_flag:
        return [flag]
    return [flag, "x=1" if parameter.multiple else "1"]


@pytest.mark.parametrize("command", NOT_SETTINGS)
def test_every_flag_fills_a_known_setting_of_its_own(command, run, monkeypatch):
    received = []

    def record_and_stop(flags, config):
        received.append(set(flags))
        raise RulekitError("stopped")

    def settings_from(*arguments):
        assert run(command, *arguments).err == "Error: stopped\n"
        return received.pop()

    monkeypatch.setattr(BuildOptions, "from_flags", record_and_stop)
    always_set = settings_from()
    assert always_set <= set(KNOWN_SETTINGS)
    unclaimed = set(KNOWN_SETTINGS)
    for parameter in parameters_of(command):
        filled = settings_from(*example_arguments(parameter)) - always_set
        if parameter.name in NOT_SETTINGS[command]:
            assert not filled, parameter.name
        else:
            assert len(filled) == 1 and filled <= unclaimed, parameter.name
            unclaimed -= filled


def test_no_setting_is_declared_twice():
    assert [name for name, count in Counter(KNOWN_SETTINGS).items() if count > 1] == []


def test_every_read_option_has_a_flag_that_is_passed_on():
    context = typer.Context(typer.main.get_command(app))
    context.params = {parameter.name: None for parameter in parameters_of("build")}
    assert set(options.read_options(context)) == {field.name for field in fields(ReadOptions)}

"""The report's form reads a typed number as `score` reads a cell, and gives the same note."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from tables import learn

import rulekit
from rulekit import RulekitError, export
from rulekit.model.schema import NumberFormat

TYPED = [
    *("1,200.50", "$1200", "$1,200", "1.200,50", "8.500", "8,500", "12,5", "€5", "5 USD", "(250)"),
    *("N/A", "null", "-", "twelve", "85%", "0.7%", "10", "-7", "−7", "1e3", "12,34,567", "1 200"),
    *("１２", "$-", "5.", ".5", "1,2,3", "999", "-9", "7000000", "€1.200", "1.200 €", "0.72"),
]
TYPE_IN = """(texts) => texts.map((text) => {
  const form = document.getElementById("trial");
  form.querySelector("[data-column]").value = text;
  form.dispatchEvent(new Event("input"));
  return [form.elements.rule.value, form.elements.note.value];
})"""


@pytest.mark.filterwarnings("ignore::rulekit.RulekitWarning")
@pytest.mark.parametrize(
    ("scale", "symbol", "decimal"), [(1, "", None), (1, "$", None), (1, "", ","), (1e-4, "%", None)]
)
def test_typed_numbers(chromium, scale, symbol, decimal, tmp_path):
    values = np.random.default_rng(0).integers(1, 10_000, 2_000) * scale
    table = pd.DataFrame(
        {"x": values, "y": np.where(values / scale % 2_000 > 1_000, "bad", "good")}
    )
    book = learn(table, special={"x": [-9]})
    written = NumberFormat(book.schema["x"].format.extent, 0, symbol, decimal)
    column = replace(book.schema["x"], format=written)
    book = replace(book, schema=replace(book.schema, columns=(column,)))
    export.to_html(book, tmp_path / "report.html")
    with chromium.new_context(offline=True) as context:
        page = context.new_page()
        page.goto((tmp_path / "report.html").as_uri())
        shown = page.evaluate(TYPE_IN, TYPED)
    for text, (rule, note) in zip(TYPED, shown, strict=True):
        pd.DataFrame({"id": [1], "x": [text]}).to_csv(tmp_path / "new.csv", index=False)
        try:
            scored = book.apply(rulekit.read_table(tmp_path / "new.csv", book=book)).iloc[0]
        except RulekitError:
            assert rule == "DEFAULT" and "percent sign" in note, text
        else:
            assert (rule, note) == (scored["rule"], scored["note"]), text

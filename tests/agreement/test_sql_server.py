"""SQL Server is not run, so its query is held against its documented limit and against DuckDB."""

import pytest
import sqlglot
from sqlglot import exp

import rulekit

# Of identifiers and constants in one expression, which may be a whole SELECT list, after those
# that it refers to have been expanded. Past it, SQL Server raises its error 8632.
LIMIT = 65_535


@pytest.fixture(scope="module", params=["tree", "list"])
def coded(request, loans):
    columns = loans.columns.drop(["Status", "Marital"])
    reasons = {name: {"code": f"C{n}", "text": name} for n, name in enumerate(columns)}
    options = {"kind": request.param, "max_rules": 20, "reasons": reasons, "exclude": "Marital"}
    return rulekit.learn(loans, target="Status", bad="bad", **options)


def largest_expansion(query):
    """Put each working column's definition in its place, unless it comes out of an aggregate."""
    sizes, largest = {}, 0

    def size(expression):
        if isinstance(expression, exp.Column):
            return sizes.get(expression.name, 1)
        total = sum(map(size, expression.iter_expressions())) or 1
        if isinstance(expression, exp.Case) and expression.this:  # it is compared in each WHEN
            total += size(expression.this) * (len(expression.args["ifs"]) - 1)
        return total

    def visit(select):
        nonlocal largest
        for subquery in select.find_all(exp.Select, bfs=False):
            if subquery.parent_select is select:
                visit(subquery)
        found = {item.alias: size(item) for item in select.expressions}
        largest = max(largest, sum(found.values()))
        for item in select.expressions:
            sizes[item.alias] = 1 if isinstance(item.this, exp.Max) else found[item.alias]

    visit(sqlglot.parse_one(query, "tsql"))
    return largest


@pytest.mark.slow
def test_reason_codes_stay_within_the_limit_on_an_expression(coded):
    query = rulekit.export.to_sql(coded, dialect="tsql")
    assert largest_expansion(query) < LIMIT
    assert largest_expansion(query.replace("MAX(", "(")) > LIMIT


@pytest.mark.xdist_group("duckdb")
@pytest.mark.slow
def test_its_stages_give_each_row_the_books_answer(coded, loans, started):
    duckdb = started("duckdb")
    applicants = loans[::15].convert_dtypes()  # a blank is NULL, since SQL Server has no NaN
    query = rulekit.export.to_sql(coded, table=duckdb.load(applicants), dialect="tsql")
    query = query.replace(" COLLATE Latin1_General_100_BIN2", "").replace("AS FLOAT", "AS DOUBLE")
    [query] = sqlglot.transpile(query, "tsql", "duckdb")
    found = duckdb.run(query.replace("INNER JOIN LATERAL", "CROSS JOIN LATERAL"))
    expected = coded.apply(applicants, reasons=True)
    names = ["rule", "decision", *(f"reason_code_{place}" for place in range(1, 5))]
    own = ["Seniority", "Age", "Amount", "Price", "Time"]
    rows = [found[own + names], applicants[own].join(expected[names].astype(object).fillna(""))]
    assert sorted(rows[0].values.tolist()) == sorted(rows[1].values.tolist())

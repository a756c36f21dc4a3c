import re
import string

import openpyxl
import pandas as pd
import pytest
from engines import libreoffice
from messages import marked_messages
from tables import learn, random_loans

import rulekit
from rulekit import export
from rulekit._utils.language import catalogue

NAMES = {"income": "收入", "age": "年龄", "ratio": "负债比", "arrears": "逾期", "y": "结果"}
TABLE = (
    random_loans(1, 1500)[list(NAMES)].replace({"bad": "坏", "good": "好"}).rename(columns=NAMES)
)


def test_the_catalogue_is_complete_and_keeps_every_place():
    def places(text):
        return {name for _, name, _, _ in string.Formatter().parse(text) if name}

    chinese = catalogue("zh")
    assert set(chinese) == set(marked_messages())
    assert [each for each, words in chinese.items() if places(each) != places(words)] == []


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["tree", "list", "points"])
def test_no_english_is_left_in_the_report(kind, tmp_path):
    book = learn(
        TABLE,
        target="结果",
        bad="坏",
        kind=kind,
        lang="zh",
        protected="年龄",
        gain=1,
        loss=2,
        special={"逾期": [-7, -9]},
    )
    export.to_html(rulekit.evaluate(book, test=TABLE[:500]), tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text("utf-8").replace("<wbr>", "")
    assert all(term in page for term in ("覆盖率", "置信度", "坏账率", "提升度"))
    page = re.sub(
        r"(?s)<(style|script).*?</\1>|<td[^>]*>\w+ = .*?</td>|[0-9a-f]{64}|<[^>]*>|&\w+;", " ", page
    )
    page = re.sub(r"blanks=\S*refer|evaluate|check --data|Ctrl", "", page)  # what is to be typed
    assert set(re.findall(r"[a-z]{3,}", page + str(book))) <= {"rulekit", "ilson", "ram"}


@pytest.mark.slow
def test_a_language_changes_words_and_no_decision(book, loans, tmp_path):
    export.to_excel(book, tmp_path / "book.xlsx", lang="zh")
    chinese = rulekit.load(tmp_path / "book.xlsx")
    before, after = book.apply(loans), chinese.apply(loans)
    pd.testing.assert_frame_equal(*(each[["rule", "decision", "risk"]] for each in (before, after)))
    assert after["reason"].str.contains("风险|缺失").all()
    export.to_excel(chinese, tmp_path / "again.xlsx", lang="en")
    assert rulekit.load(tmp_path / "again.xlsx") == book


@pytest.mark.slow
def test_an_edited_chinese_workbook_calculates_and_reads_back(tmp_path):
    book = learn(TABLE, target="结果", bad="坏", lang="zh", max_rules=4)
    export.to_excel(book, path := tmp_path / "book.xlsx")
    workbook = openpyxl.load_workbook(path)
    edit, column = workbook["修改"], book.used_columns[0]
    header = next(row for row in edit if "优先级" in [cell.value for cell in row])
    free = next(row for row in edit[header[0].row + 1 : edit.max_row] if not row[0].value)
    typed = {
        "规则": "P1",
        "类型": "政策规则",
        "优先级": 1,
        "决策": "拒绝",
        "字段": column,
        "判断": "小于",
        "值": 21,
        "原因": "太低",
    }
    for heading, cell in zip(header, free, strict=True):
        if heading.value in typed:
            cell.value = typed[heading.value]
    next(row[1] for row in workbook["申请人"] if row[0].value == column).value = 20
    workbook.save(path)
    saved = libreoffice(path)
    shown = [
        c.value for row in openpyxl.load_workbook(saved, data_only=True)["申请人"] for c in row
    ]
    assert {"P1", "拒绝", "太低"} <= set(shown)
    assert set(rulekit.load(saved).apply(TABLE.assign(**{column: 20}))["decision"]) == {"decline"}

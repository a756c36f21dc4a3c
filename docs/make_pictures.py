"""Draw the manual's pictures from the example: python docs/make_pictures.py

It needs the `test` extra, and the programs chromium, soffice and pdftoppm.
"""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import openpyxl
from PIL import Image, ImageChops, ImageOps
from playwright.sync_api import Page, sync_playwright

import rulekit

DOCS = Path(__file__).parent
EXAMPLE = DOCS.parent / "examples" / "credit_data.csv"
SETTINGS = {"target": "Status", "bad": "bad", "exclude": ["Marital"]}
FLAGS = [EXAMPLE, "--target", "Status", "--bad", "bad", "--exclude", "Marital"]
RULEKIT = [sys.executable, "-m", "rulekit"]


def keep(picture: Path, name: str, trim: bool = False) -> None:
    """Save a picture in the manual, with few colours so that the file is small."""
    image = Image.open(picture).convert("RGB")
    if trim:
        white = Image.new("RGB", image.size, "white")
        image = ImageOps.expand(
            image.crop(ImageChops.difference(image, white).getbbox()), 20, "white"
        )
    image.quantize(255, method=Image.Quantize.MAXCOVERAGE).save(DOCS / name, optimize=True)


def diagrams(folder: Path) -> None:
    loans = rulekit.read_table(EXAMPLE)
    book = rulekit.learn(loans, max_rules=10, policy=["Amount > 2500"], **SETTINGS)
    rulekit.export.to_diagram(book, folder / "diagram.png")
    keep(folder / "diagram.png", "diagram.png")
    shutil.copytree(EXAMPLE.parent, folder / "examples")
    subprocess.run([sys.executable, "examples/shape_a_tree.py"], cwd=folder, check=True)
    keep(folder / "out" / "shaped.png", "shaped.png")


def report(page: Page, folder: Path) -> None:
    page.set_viewport_size({"width": 1200, "height": 900})
    page.goto((folder / "built" / "report.html").as_uri())
    page.screenshot(path=folder / "report.png")
    keep(folder / "report.png", "report.png")


def studio(page: Page, folder: Path) -> None:
    command = [*RULEKIT, "studio", *FLAGS, "--exposure", "Amount", "--no-browser"]
    with subprocess.Popen([*command, "--out", folder / "studio"], stdout=subprocess.PIPE) as server:
        try:
            page.set_viewport_size({"width": 1440, "height": 900})
            page.goto(server.stdout.readline().decode().strip())
            page.locator("#tree").get_by_text("Seniority").first.click()
            page.wait_for_selector("#preview td")
            page.wait_for_timeout(500)  # for the tree to glide into place
            page.screenshot(path=folder / "studio.png")
        finally:
            server.terminate()
    keep(folder / "studio.png", "studio.png")


def workbook(folder: Path) -> None:
    """Print the underwriters' workbook, with an applicant in its form, and keep that page."""
    book = rulekit.load(folder / "built" / "book.json")
    book = rulekit.set_terms(book, {"limit": {"approve": 1500, "10%": 3000}})
    rulekit.export.to_excel(book, folder / "sheet.xlsx", audience="underwriters")
    sheets = openpyxl.load_workbook(folder / "sheet.xlsx")
    applicant = rulekit.read_table(EXAMPLE).iloc[0]
    for label, value, *_ in sheets.active.rows:
        if label.value in book.used_columns:
            value.value = applicant[label.value]
    sheets.active.oddFooter.left.text = sheets.active.oddFooter.right.text = ""
    sheets.save(folder / "sheet.xlsx")
    profile = f"-env:UserInstallation={(folder / 'profile').as_uri()}"
    convert = ["soffice", profile, "--headless", "--convert-to", "pdf", "sheet.xlsx"]
    subprocess.run(convert, cwd=folder, check=True)
    subprocess.run(
        ["pdftoppm", "-png", "-r", "120", "-singlefile", "sheet.pdf", "sheet"],
        cwd=folder,
        check=True,
    )
    keep(folder / "sheet.png", "workbook.png", trim=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name, sync_playwright() as playwright:
        scratch = Path(name)
        cutoffs = ["--approval-rate", "70%", "--refer-rate", "0"]  # as in the README
        subprocess.run(
            [*RULEKIT, "build", *FLAGS, *cutoffs, "--out", scratch / "built"], check=True
        )
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        diagrams(scratch)
        report(browser.new_page(), scratch)
        studio(browser.new_page(), scratch)
        workbook(scratch)

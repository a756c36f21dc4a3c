"""What a reader gets from a page is measured here: in Chromium on a phone, and in the real PDF."""

import io
import math
import re

import pypdf

PHONE = {"width": 360, "height": 800}
SMALLEST_TYPE = 8  # in points

# Lists the visible text that is too small, past an edge that cuts it, or broken within a number.
_FAULTS_ON_SCREEN = """(smallest) => {
  const faults = [];
  const width = document.documentElement.clientWidth;
  if (document.documentElement.scrollWidth > width) faults.push("The page is too wide.");
  for (const fold of document.querySelectorAll("details")) fold.open = true;
  const texts = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT);
  const range = document.createRange();
  while (texts.nextNode()) {
    const [text, parent] = [texts.currentNode, texts.currentNode.parentElement];
    range.selectNodeContents(text);
    const box = range.getBoundingClientRect();
    // The diagram is shown whole, and is read by zooming in.
    if (!text.data.trim() || !box.width || parent.closest(".frame")) continue;
    const matrix = parent.getScreenCTM?.() ?? { a: 1, b: 0 };
    const pixels = parseFloat(getComputedStyle(parent).fontSize) * Math.hypot(matrix.a, matrix.b);
    if (pixels * 0.75 < smallest) faults.push(`${pixels * 0.75} points: ${text.data}`);
    const edge = parent.closest(".scroll")?.getBoundingClientRect().right ?? width;
    if (box.right > edge + 1) faults.push(`Cut: ${text.data}`);
    for (const number of text.data.matchAll(/\\d[\\d,.]*\\d/g)) {
      range.setStart(text, number.index);
      range.setEnd(text, number.index + number[0].length);
      if (range.getClientRects().length > 1) faults.push(`Broken number: ${text.data}`);
    }
  }
  return faults;
}"""


def faults_on_screen(page):
    return page.evaluate(_FAULTS_ON_SCREEN, SMALLEST_TYPE)


def printed_text(pdf):
    """List each run of text in a PDF with its size in points."""
    runs = []

    def note(text, matrix, text_matrix, _font, size):
        if text.strip():
            runs.append((text, size * math.hypot(*matrix[:2]) * math.hypot(*text_matrix[:2])))

    for page in pypdf.PdfReader(io.BytesIO(pdf)).pages:
        page.extract_text(visitor_text=note)
    return runs


def squeezed(text):
    """Drop the white space, and undo ligatures, so that text compares however it was set."""
    return re.sub(r"\s", "", text).replace("ﬁ", "fi").replace("ﬂ", "fl").replace("ﬀ", "ff")

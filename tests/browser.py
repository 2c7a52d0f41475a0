"""Reads a report's HTML, as it was written or as Chromium has drawn it."""

import os
import shutil
import subprocess
from html.parser import HTMLParser

import pytest

BROWSER = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "chrome"])), None)

needs_browser = pytest.mark.skipif(not BROWSER, reason="Chromium is not on PATH")


class Page(HTMLParser):
    """Each element's tag and own text, and the cells of every table's rows."""

    def __init__(self, html):
        super().__init__()
        self.elements, self.rows = [], []
        self._in_cell = False
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.elements.append([tag, ""])
        if tag == "tr":
            self.rows.append([])
        elif tag == "td":
            self.rows[-1].append("")
            self._in_cell = True

    def handle_endtag(self, tag):
        self._in_cell &= tag != "td"

    def handle_data(self, data):
        if self.elements:
            self.elements[-1][1] += data
        if self._in_cell:
            self.rows[-1][-1] += data

    def texts(self, tag):
        return [text for name, text in self.elements if name == tag]


def drawn(report):
    offline = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
    flags = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", *offline]
    flags += [
        f"--user-data-dir={report.parent / 'profile'}",
        *["--no-sandbox"] * (os.geteuid() == 0),
    ]
    return Page(
        subprocess.check_output([BROWSER, *flags, "--dump-dom", report.as_uri()], text=True)
    )

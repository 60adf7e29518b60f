"""Driving the explorer as a user does, and reading a report without a browser."""

import base64
import json
import re
import shutil
import zlib
from contextlib import contextmanager

import numpy as np

QUIET = ["--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"]
QUIET += ["--disable-background-networking", "--disable-component-update"]


def find_chromium():
    return next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)


@contextmanager
def chromium():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=find_chromium(), args=QUIET) as it:
        yield it


class Report:
    def __init__(self, path):
        found = re.findall(r'id="cf:([^"]+)">([^<]*)</script>', path.read_text(encoding="utf-8"))
        self.elements = {name: json.loads(text) for name, text in found}
        self.manifest = self.elements["manifest"]
        self.barcodes = json.loads(self.codes("barcodes").tobytes())
        self.features = [(feature["mod"], feature["name"]) for feature in self.manifest["features"]]

    def codes(self, name):
        packed = self.elements[name]
        return np.frombuffer(zlib.decompress(base64.b64decode(packed["data"])), f"<u{packed['bytes']}")

    def values(self, name):
        codes, packed = self.codes(name), self.elements[name]
        return np.where(
            codes == np.iinfo(codes.dtype).max, np.nan, packed["low"] + packed["step"] * codes.astype(float)
        )


class Viewer:
    def __init__(self, page):
        self.page, self.root = page, page.locator(".cellfathom")
        self.status = self.root.get_by_role("status")
        self.crumbs = self.root.get_by_label("Breadcrumbs").get_by_role("button")
        self.details = self.root.get_by_label("Details")
        self.captions = self.root.locator(".cf-captions button")
        self.groups = self.root.get_by_label("Groups").locator("li > :first-child")
        self.scale = self.root.get_by_label("Colour scale")

    def button(self, name):
        return self.root.get_by_role("button", name=name, exact=True)

    def caption(self, text):
        return self.root.locator(".cf-captions").get_by_role("button", name=text, exact=True)

    def markers(self, title):
        """The rows shown as higher in one side: name, percentages and AUC."""
        rows = self.details.get_by_label(f"Higher in {title}", exact=True).locator(".cf-markers button")
        rows.first.get_by_role("img").wait_for()
        return [tuple(row.locator("> span").all_text_contents()) for row in rows.all()]

    def lasso(self, left=0.01, right=0.5):
        """Draw around a strip of the map."""
        self.captions.first.wait_for()
        canvas = self.root.locator("canvas")
        canvas.scroll_into_view_if_needed()
        box = canvas.bounding_box()
        for i, (x, y) in enumerate([(left, 0.005), (right, 0.005), (right, 0.995), (left, 0.995)]):
            self.page.mouse.move(box["x"] + x * box["width"], box["y"] + y * box["height"], steps=2)
            if i == 0:
                self.page.mouse.down()
        self.page.mouse.up()

    def colour_by(self, text):
        self.root.get_by_role("combobox", name="Colour by").fill(text)
        self.root.get_by_role("listbox").get_by_text(text, exact=True).first.click()

    def name(self, title, name):
        box = self.root.get_by_label(f"Name for {title}", exact=True)
        box.clear()
        box.press_sequentially(name)
        box.press("Enter")

    def export(self, what, folder):
        with self.page.expect_download() as download:
            self.button(f"Export {what}").click()
        download.value.save_as(path := folder / download.value.suggested_filename)
        return path

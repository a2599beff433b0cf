"""A workbench that is used through the buttons and forms of its panes, with no browser."""

import json

import pytest
from bs4 import BeautifulSoup

import xfbench as xb
from tests.views.kernels import matmul

PANES = ("toolbar", "status", "notices", "outcomes", "history", "nest", "inspector", "tabs")
PANES += ("source",)


class User:
    def __init__(self, workbench):
        self.wb = workbench
        self.patient = True

    def pane(self, *names):
        html = "".join(getattr(self.wb, f"_{name}") for name in names or PANES)
        return BeautifulSoup(html, "html.parser")

    def text(self, *names):
        assert self.wb.wait(120)
        return self.pane(*names).text

    def send(self, request=None, **more):
        self.wb._handle_custom_msg({**json.loads(request or "{}"), **more}, [])
        if self.patient and self.wb._state.move:
            assert self.wb.wait(120)

    def press(self, *labels):
        for label in labels:
            buttons = self.pane().select("[data-send]")
            self.send(next(b for b in buttons if b.get("aria-label", b.text) == label)["data-send"])

    def change(self, label, value):
        self.send(self.pane().find(attrs={"aria-label": label})["data-change"], value=str(value))

    def fill(self, kind="data-typing", /, **changes):
        """Type into the form, or with "data-submit" also send it off."""
        form = self.pane().select_one(f"form[{kind}]")
        texts = {control["name"]: _value(control) for control in form.select("[name]")}
        self.send(form[kind], texts=texts | changes)
        assert self.wb.wait(120)

    def submit(self, **changes):
        self.fill("data-submit", **changes)

    def steps(self):
        return [str(step) for step in self.wb.kernel.history[1:]]

    def error(self):
        return "".join(alert.text for alert in self.pane().select("[role=alert] .xf-words"))


def _value(control):
    if control.name == "select":
        return (control.select_one("[selected]") or control.option)["value"]
    if control.name == "textarea":
        return control.text.removeprefix("\n")
    return (
        "true" * control.has_attr("checked") if control["type"] == "checkbox" else control["value"]
    )


@pytest.fixture(scope="module")
def _workers_stay():
    """While one workbench is open, closing another keeps the workers for the next test."""
    first = xb.Workbench(matmul())
    yield
    first.close()


@pytest.fixture
def use(_workers_stay):
    """Takes the arguments of `xb.Workbench`, and gives a `User` of it."""
    opened = []

    def make(*args, **kwargs):
        opened.append(xb.Workbench(*args, **kwargs))
        return User(opened[-1])

    yield make
    for workbench in opened:
        workbench.close()

"""A program written against one release must work in every later one."""

import re

import surface

import knowwhen


def test_all_that_was_promised_is_still_there():
    assert sorted(surface.promised() - surface.surface()) == []


def test_nothing_is_public_by_accident():
    new = surface.surface() - surface.promised()
    assert sorted(line for line in new if not surface.is_attribute(line)) == [], surface.__doc__


def test_every_public_name_method_and_argument_is_documented():
    reference = (surface.DOCS / "library.md").read_text()
    assert [name for name in knowwhen.__all__ if name not in reference] == []
    calls = (re.match(r"[\w.]*?(\w+)\((\w*)\)", line) for line in surface.library())
    names = {name for call in calls if call for name in call.groups() if name}
    assert len(names) > 100
    assert sorted(name for name in names if not surface.is_documented(name)) == []

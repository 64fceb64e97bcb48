"""A program written against one release must work in every later one."""

import surface


def test_all_that_was_promised_is_still_there():
    assert sorted(surface.promised() - surface.surface()) == []


def test_nothing_is_public_by_accident():
    new = surface.surface() - surface.promised()
    assert sorted(line for line in new if not surface.is_attribute(line)) == [], surface.__doc__

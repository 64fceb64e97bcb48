"""Paragraphs for the terminal."""

import textwrap

WIDTH = 96


def wrap(text: str) -> str:
    """Never break a flag, a model's name or a path."""
    return textwrap.fill(text, WIDTH, break_long_words=False, break_on_hyphens=False)

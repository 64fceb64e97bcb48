"""Paragraphs for the terminal."""

import textwrap

WIDTH = 96


def wrap(text: str, indent: str = "") -> str:
    """Never break a flag, a model's name or a path. The `indent` is for later lines."""
    return textwrap.fill(
        text, WIDTH, subsequent_indent=indent, break_long_words=False, break_on_hyphens=False
    )

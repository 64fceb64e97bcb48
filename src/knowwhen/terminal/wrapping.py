"""Paragraphs for the terminal."""

import textwrap

WIDTH = 96


def wrap(text: str, indent: str = "") -> str:
    """Fill a paragraph, with `indent` before its later lines. No flag, name or path is broken."""
    return textwrap.fill(
        text, WIDTH, subsequent_indent=indent, break_long_words=False, break_on_hyphens=False
    )

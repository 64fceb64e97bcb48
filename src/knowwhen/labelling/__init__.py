"""Asking a person whether answers are right, in the terminal or on a page."""

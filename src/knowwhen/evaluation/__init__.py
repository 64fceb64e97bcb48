"""Typed results about scored answers, for Python, JSON and the report alike."""

"""Names and draws that are the same on every machine and in every release."""

import hashlib
import json


def fingerprint(*parts: object) -> str:
    """Return a hash, of 20 hexadecimal digits, of values that can be written as JSON."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:20]


def draw(below: int, *parts: object) -> int:
    """Return a number from 0 up to `below` that depends only on the `parts`."""
    return int(fingerprint(*parts), 16) % below

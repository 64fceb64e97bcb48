"""A probability for each part of an answer, from marked spans, from whole labels or from none."""

"""The evidence for each part of an answer: the cues of its sentences."""

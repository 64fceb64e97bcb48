"""Deciding whether an answer is right: by rules, by a language model, or by a person."""

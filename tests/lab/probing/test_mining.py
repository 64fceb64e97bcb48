"""Mining templates from sentences, with a real parser."""

import sys
from pathlib import Path

import pytest
from fact_samples import facts
from helpers import needs_from_conda, warned, write_lines

import knowwhen
from knowwhen import InputError

PARSER = Path(sys.prefix) / "spacy-parser"


def templates(found):
    return [row["template"] for row in found.rows]


def test_mining_takes_middle_words_and_dependency_paths(out, tmp_path):
    text = [
        "The capital of France is Paris. The capital of Italy is Rome.",
        "Madrid, the seat of Spain, is warm. Berliners love Germany.",
        "Japan was ruled for a very long time by one old family that lived in Tokyo.",
    ]
    corpus = write_lines(tmp_path / "text.txt", text)
    found = knowwhen.mine_prompts(corpus, out, facts=facts(), parser=needs_from_conda(PARSER))
    assert [(row["template"], row["source"], row["facts"]) for row in found.rows] == [
        ("capital of [X] is [Y] .", "dependency-path", 2),
        ("[Y], the seat of [X] .", "middle-words", 1),
    ]
    aligned = [facts()[2] | {"sentence": text[1]}, facts()[0] | {"sentence": "Elsewhere."}]
    with warned() as messages:
        found = knowwhen.mine_prompts(aligned, out, method="middle-words")
    assert (templates(found), len(messages)) == (["[Y], the seat of [X] ."], 1)
    with pytest.raises(InputError, match="`method='middle-words'`"):
        knowwhen.mine_prompts(aligned[:1], out, parser="no_such_parser")

"""Reading a corpus of passages."""

import pytest

import knowwhen
from knowwhen.lab.choosing.retrieval import Corpus


@pytest.mark.parametrize(
    ("name", "content", "found"),
    [
        ("c.tsv", '"Title"\t"TEXT"\nCats\tThey purr.\n', "Cats: They purr."),
        ("c.csv", "title , text\nCats, They purr.\n", "Cats: They purr."),
        ("c.txt", '{"Title": "Cats", "text": "They purr."}\n', "Cats: They purr."),
        ("c.txt", "Dogs bark.\n\nCats purr. \n", "Cats purr."),
    ],
)
def test_a_corpus_is_read_however_its_columns_are_spelled(name, content, found, tmp_path):
    (tmp_path / name).write_text(content)
    assert Corpus.read(tmp_path / name).best("cats") == found


def test_a_passage_without_text_is_left_out_with_a_warning():
    with pytest.warns(knowwhen.KnowwhenWarning, match="Row 1: the passage has no 'text'"):
        assert Corpus.read([{"title": "Dogs", "text": None}, "Cats purr."]).best("dogs") == ""

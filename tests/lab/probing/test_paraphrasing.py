"""Rewording templates by round trips."""

from fact_samples import CAPITAL_OF
from fake_endpoint import choice, reply
from helpers import invoke, read_jsonl, write_lines

import knowwhen
from knowwhen import Paraphrasing


def templates(found):
    return [row["template"] for row in found.rows]


def test_paraphrases_keep_each_slot_once(fake, out):
    trips = ["Y is where X was born.", "X was born in Y.", "He was born in Y.", "X, X in Y"]
    fake.script = lambda asked: reply(
        *map(choice, trips if "Deutsch" in asked.prompt else ["Deutsch"])
    )
    route = Paraphrasing(fake.model(), beams=4)
    found = knowwhen.paraphrase_prompts(
        [{"template": "[X] was born in [Y] ."}], out, paraphrase=route
    )
    assert templates(found) == ["[X] was born in [Y] .", "[Y] is where [X] was born."]
    assert fake.asked[0].prompt.endswith("X was born in Y.")


def test_a_real_translator_rewords_a_template(tmp_path, out):
    start = write_lines(tmp_path / "start.txt", [CAPITAL_OF])
    flags = ["--translator", "google/flan-t5-small", "--paraphrase-beams", 3]
    assert invoke("prompts", "paraphrase", start, "-o", out, *flags).exit_code == 0
    first, *others = (row["template"] for row in read_jsonl(out))
    assert first == CAPITAL_OF
    assert others[0].endswith(" of [X] is [Y].")

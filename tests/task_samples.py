"""Small, seeded files of every task in ExplainaBoard's formats: a gold file and two outputs."""

import json
import random

from helpers import write_lines

WORDS = ["Rome", "NATO", "river", "the", "is", "old", "Ann", "near", "1984", "blue"]
SIZE = 40


def write_task(task, folder, word=None):
    """Return the outputs' paths and the gold file's. The `word` is in every text and label."""
    rng = random.Random(0)

    def text(length=None):
        return " ".join([*filter(None, [word]), *rng.choices(WORDS, k=length or rng.randint(2, 9))])

    def label():
        return rng.choice(["a", "b", "c"]) + (word or "")

    def tag():
        if task == "word-segmentation":
            return rng.choice("BMES")
        return (
            label() if task == "pos-tagging" else rng.choice(["O", f"B-{label()}", f"I-{label()}"])
        )

    def often(right, wrong):
        return right if rng.random() < 0.7 else wrong

    def example():
        """Return a gold row, and a function that draws an output for it."""
        if task in ("ner", "chunking", "pos-tagging", "word-segmentation"):
            pairs = [(token, tag()) for token in text().split()]
            return conll(pairs), lambda: conll((token, often(t, tag())) for token, t in pairs)
        if task == "language-modeling":
            line = text()
            return line, lambda: " ".join(str(-5 * rng.random()) for _ in line.split())
        if task == "kg-link-prediction":
            fact = {"gold_head": text(1), "gold_predicate": label(), "gold_tail": text(1)}
            return fact, lambda: {
                "predictions": [text(1)],
                "true_rank": often(1, rng.randint(2, 20)),
            }
        if task in ("summarization", "translation"):
            reference = text()
            return f"{text(20)}\t{reference}", lambda: often(reference, text())
        if task in ("multiple-choice", "cloze"):
            right, options = rng.randrange(3), [f"{text(2)} {n}" for n in range(3)]
            asked = {"question_mark": "[1]"} if task == "cloze" else {"question": text()}
            row = {"context": f"{text()} [1] {text()}", "options": options, **asked}
            return row | {"answers": {"text": options[right], "option_index": right}}, lambda: {
                "predicted_answers": {"text": "", "option_index": often(right, rng.randrange(3))}
            }
        answer = text(2)
        if task == "extractive-qa":
            row = {"context": text(20), "question": text(), "answers": {"text": [answer]}}
            return row, lambda: {"predicted_answers": {"text": often(answer, text(2))}}
        if task == "open-qa":
            return {"question": text(), "answers": [answer]}, lambda: often(answer, "unsure")
        right, texts = label(), [text(1), text()] if task != "text-classification" else [text()]
        return "\t".join([*texts, right]), lambda: often(right, label())

    gold, draws = zip(*(example() for _ in range(SIZE)), strict=True)
    outputs = [write(folder / name, [draw() for draw in draws]) for name in ("first", "second")]
    return outputs, write(folder / "gold", gold)


def conll(pairs):
    return "".join(f"{token}\t{tag}\n" for token, tag in pairs)


def write(path, rows):
    if isinstance(rows[0], dict):
        return write_lines(path.with_suffix(".json"), [json.dumps(rows)])
    return write_lines(path.with_suffix(".txt"), rows)

"""Candidate scores beside a plain forward pass for each: how far apart, and how much faster."""

import sys
import time
from pathlib import Path

import torch
from common import data_parser, print_header, print_row, read

from knowwhen import Chooser
from knowwhen.lab.choosing.files import QuestionFile

sys.path.append(str(Path(__file__).parent.parent / "tests"))
from plain_scores import plain_score

MODELS = ("google/flan-t5-small", "openai-community/gpt2", "facebook/bart-large-cnn")


def main() -> None:
    parser = data_parser(__doc__)
    parser.add_argument("--models", nargs="+", default=MODELS)
    parser.add_argument("--questions", type=int, default=32)
    arguments = parser.parse_args()
    rows = read(arguments.data / "questions" / "arc-challenge-test.jsonl.gz")[: arguments.questions]
    print_header("Model", "Plain, seconds", "knowwhen", "Faster by", "Largest difference")
    for name in arguments.models:
        chooser = Chooser(name)
        reader, questions = chooser._reader, chooser._ask(QuestionFile.read(rows, chooser._recipe))
        start = time.process_time()
        quick = [
            score for slate in chooser._scorer().slates(questions) for score in slate.scores[0]
        ]
        middle = time.process_time()
        plain = [
            plain_score(reader.model, question.views[0].prompt, reader.answer_ids(option))
            for question in questions
            for option in question.options
        ]
        ours, theirs = middle - start, time.process_time() - middle
        gap = max(abs(one - other) for one, other in zip(quick, plain, strict=True))
        print_row(name, f"{theirs:.1f}", f"{ours:.1f}", f"{theirs / ours:.1f}", f"{gap:.0e}")


if __name__ == "__main__":
    torch.set_num_threads(1)  # So that processor time is the time taken.
    main()

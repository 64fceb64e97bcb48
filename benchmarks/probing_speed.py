"""`probe` beside Transformers' fill-mask pipeline, on the same facts. DIR has `lama`."""

import os
import tempfile
import time

import torch
import transformers
from common import data_parser, print_header, print_row

import knowwhen
from knowwhen.records.formats.text import read_lines
from knowwhen.records.sources import placed_rows

BERT = "google-bert/bert-base-cased"


def main() -> None:
    parser = data_parser(__doc__)
    parser.add_argument("--facts", type=int, default=100, help="of every eighth relation")
    arguments = parser.parse_args()
    lama = arguments.data / "lama"
    relations = [row for _, row in placed_rows(lama / "relations.jsonl")][:41:8]
    templates = {row["relation"]: row["template"] for row in relations}
    words = [line.strip() for line in read_lines(lama / "common-vocab-cased.txt.gz")]
    facts = [row for _, row in placed_rows(lama / "trex-test.jsonl.gz")]
    settings = {"model": BERT, "relations": relations, "vocab": words, "only": list(templates)}
    transformers.pipeline("fill-mask", BERT)  # Neither side pays for imports or a download.

    with tempfile.TemporaryDirectory() as os.environ["KNOWWHEN_CACHE"]:
        start = time.process_time()
        rows = knowwhen.probe(facts, **settings, limit=arguments.facts).rows
        ours = time.process_time() - start
    print_header("Tool", "Facts", "Facts a second", "`probe` is faster by", "Same prediction")
    print_row("`probe`", len(rows), f"{len(rows) / ours:.0f}", "", "")
    texts = [
        templates[row["relation"]].replace("[X]", row["subject"]).replace("[Y]", "[MASK]")
        for row in rows
    ]
    allowed = set(words)
    for batch_size in (1, 32):
        start = time.process_time()
        pipeline = transformers.pipeline("fill-mask", BERT)
        found = pipeline(texts, batch_size=batch_size, top_k=20)
        theirs = time.process_time() - start
        best = (next((w for o in top if (w := o["token_str"]) in allowed), "") for top in found)
        same = sum(word == row["answer"] for word, row in zip(best, rows, strict=True))
        title = f"The pipeline, in batches of {batch_size}"
        print_row(title, len(rows), f"{len(rows) / theirs:.0f}", f"{theirs / ours:.1f}", same)


if __name__ == "__main__":
    torch.set_num_threads(1)  # So that processor time is the time taken.
    main()

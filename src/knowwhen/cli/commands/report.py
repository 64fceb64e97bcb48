"""`knowwhen report`."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import typer

from knowwhen.cli.flags.common import EncoderFlag, GroupByFlag, PricesFlag, prices_in
from knowwhen.cli.flags.declaring import option, switch
from knowwhen.cli.output import say_beside
from knowwhen.errors import InputError
from knowwhen.models.onnx import DEFAULT_ENCODER
from knowwhen.records.formats.extensions import READABLE
from knowwhen.storage.files import check_distinct, check_writable, write_together

FILES, SEVERAL, BUCKETS = "Tasks and their files", "Several datasets", "Metrics and buckets"
NOT_PAGES = READABLE | {".pdf", ".png", ".md", ".tex", ".txt", ".docx"}
ONCE_OR_EACH = "Give it once, or once for each FILE."
# Named here, as loading the tasks would slow --help. A test keeps this list true.
TASK_HELP = (
    "open-qa, extractive-qa, multiple-choice, cloze, text-classification, "
    "text-pair-classification, aspect-sentiment, ner, chunking, pos-tagging, word-segmentation, "
    "summarization, translation, language-modeling or kg-link-prediction."
)


@contextmanager
def _without_garbage_collection() -> Iterator[None]:
    """Pause the collector, which would only cost time: a report's objects live to the end."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


@_without_garbage_collection()
def report(
    files: Annotated[
        list[Path], typer.Argument(metavar="FILE...", help="The outputs of a system in each.")
    ],
    output: Annotated[Path, typer.Option("--output", "-o", help="The HTML page to write.")],
    json_path: Annotated[
        Path | None, typer.Option("--json", help="Also write the page's results to this file.")
    ] = None,
    task: Annotated[str | None, option(FILES, TASK_HELP, "NAME", "open-qa")] = None,
    gold: Annotated[
        list[Path] | None, option(FILES, f"The inputs and their labels. {ONCE_OR_EACH}", "FILE")
    ] = None,
    train: Annotated[
        list[Path] | None,
        option(
            FILES,
            f"Training data, laid out as a gold file, for more buckets. {ONCE_OR_EACH}",
            "FILE",
        ),
    ] = None,
    skip_unaligned: Annotated[
        bool, switch(FILES, "--skip-unaligned", "Leave out and count what does not line up.")
    ] = False,
    name: Annotated[
        list[str] | None, option(SEVERAL, f"The system's name. {ONCE_OR_EACH}", "TEXT")
    ] = None,
    dataset: Annotated[
        list[str] | None, option(SEVERAL, f"The dataset's name. {ONCE_OR_EACH}", "TEXT")
    ] = None,
    split_by: Annotated[
        str | None, option(SEVERAL, "Make a dataset of each value of this column.", "COLUMN")
    ] = None,
    metric: Annotated[
        str | None, option(BUCKETS, "What to rank and search by.", "KEY", "the task's first")
    ] = None,
    by: Annotated[
        list[str] | None,
        option(BUCKETS, "A column to bucket by. May be repeated.", "COLUMN", "all that suit"),
    ] = None,
    cuts: Annotated[
        list[str] | None,
        option(BUCKETS, "Where a feature's buckets start, as in `question_length=10,20`.", "F=N,N"),
    ] = None,
    stem: Annotated[bool, switch(BUCKETS, "--stem", "Stem English words for ROUGE.")] = False,
    prices: PricesFlag = None,
    group_by: GroupByFlag = None,
    encoder: EncoderFlag = DEFAULT_ENCODER,
) -> None:
    """Show on one offline page where systems fail, and whether to trust their confidences.

    For scored answers without labels, it shows the most doubtful ones and where they gather.

    Example: `knowwhen report scored.jsonl -o report.html`

    Example: `knowwhen report cnn.txt lstm.txt --task text-classification --gold test.tsv -o r.html`
    """
    if output.suffix.lower() in NOT_PAGES:
        raise InputError(f"-o {output} would be a web page. End it in .html. For data, add --json.")
    outputs = [output, json_path] if json_path else [output]
    check_distinct([*files, *(gold or ()), *(train or ())], outputs)
    for path in outputs:
        check_writable(path)

    from knowwhen.report.reporting import analyse, json_of, page_of

    results = analyse(
        files,
        task=task,
        gold=gold,
        train=train,
        names=name,
        datasets=dataset,
        split_by=split_by,
        metric=metric,
        by=by,
        cuts=dict(map(_parse_cuts, cuts or ())),
        group_by=group_by,
        skip_unaligned=skip_unaligned,
        stem=stem,
        prices=prices_in(prices),
        encoder=encoder,
    )
    as_data = {json_path: json_of(results)} if json_path else {}
    write_together({output: page_of(results), **as_data})
    say_beside(outputs, f"{results.summary()}\n\nWrote {output}")


def _parse_cuts(text: str) -> tuple[str, list[float]]:
    """Read `question_length=10,20` as a feature and the edges of its buckets."""
    feature, _, edges = text.rpartition("=")
    try:
        return feature, [float(edge) for edge in edges.split(",")]
    except ValueError:
        raise InputError(f"--cuts is {text!r}. Write it like question_length=10,20.") from None

"""`knowwhen probe`."""

import json
from pathlib import Path
from typing import Annotated

import typer

from knowwhen.cli.flags.common import JsonFlag
from knowwhen.cli.flags.declaring import first_flag, given, option, switch
from knowwhen.cli.flags.model import ModelName
from knowwhen.cli.flags.probing import (
    FACTS,
    FACTS_HELP,
    TEMPLATES,
    FactFlags,
    ProbingModelFlags,
    SourceFlag,
)
from knowwhen.cli.output import note, say, say_beside, text_of
from knowwhen.errors import InputError
from knowwhen.lab import probing
from knowwhen.storage.files import check_distinct, check_writable, is_file

ONE_PROMPT = "One prompt of the moment"
SUITED_TO_ONE_PROMPT = ("vocab", "candidates", "seed")


def probe(
    *,
    model: ModelName,
    facts: Annotated[Path | None, typer.Argument(metavar="[FACTS]", help=FACTS_HELP)] = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="Write the answers as records.")
    ] = None,
    report: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write a page on each relation's prompts.")
    ] = None,
    as_json: JsonFlag = False,
    fact_flags: FactFlags,
    prompts: Annotated[
        Path | None, option(TEMPLATES, "What a search found, to use instead.", "FILE")
    ] = None,
    source: SourceFlag = None,
    oracle: Annotated[
        bool, switch(TEMPLATES, "--oracle", "Also count what any template gets right.")
    ] = False,
    uhn: Annotated[
        bool, switch(FACTS, "--uhn", "Leave out facts that the subject gives away.")
    ] = False,
    prompt: Annotated[
        str | None, option(ONE_PROMPT, "In place of FACTS: `Dante was born in [Y].`", "TEXT")
    ] = None,
    top: Annotated[
        int | None, option(ONE_PROMPT, "Predictions to show.", "N", probing.DEFAULT_TOP_PREDICTIONS)
    ] = None,
    model_flags: ProbingModelFlags,
) -> None:
    """Ask a model facts through templates, to see what it knows.

    Example: `knowwhen probe facts.csv --relations relations.csv
    --model google-bert/bert-base-cased`

    Example: `knowwhen probe --prompt 'Dante was born in [Y].' --model google-bert/bert-base-cased`
    """
    settings = given(fact_flags, prompts=prompts, uhn=uhn, oracle=oracle)
    if facts is None and prompt is not None:
        file_flags = given(output=output, report=report, source=source) | settings
        if unused := [name for name in file_flags if name not in SUITED_TO_ONE_PROMPT]:
            raise InputError(f"{first_flag(unused)} does nothing without FACTS. Drop it.")
        from knowwhen.lab.probing.probe import fill_blank

        settings = given(vocab=fact_flags.vocab, candidates=fact_flags.candidates, top=top)
        shares = fill_blank(prompt, model=model_flags.model(model), **settings)
        lines = (f"{share:7.1%}  {word}" for word, share in shares.items())
        say(json.dumps({"predictions": shares}, indent=1) if as_json else "\n".join(lines))
        return
    if facts is None or prompt is not None:
        raise InputError("Give either a file of FACTS, or one --prompt.")
    if top is not None:
        raise InputError("--top does nothing without --prompt. Drop it.")
    from knowwhen.lab.probing import probe as library
    from knowwhen.records.writing import check_format, write_rows

    outputs = list(filter(None, (output, report)))
    check_distinct(map(Path, filter(is_file, (facts, *settings.values()))), outputs)
    for path in outputs:
        check_writable(path)
    if output:
        check_format(output)
    settings |= given(sources=source)
    results = library.probe(facts, model=model_flags.model(model), **settings)
    if output:
        write_rows(output, results.rows)
    if report:
        results.write_page(report)
    say_beside(outputs, text_of(results, as_json))
    for path in outputs:
        if as_json:
            note(f"Wrote {path}")
        else:
            say_beside(outputs, f"Wrote {path}")

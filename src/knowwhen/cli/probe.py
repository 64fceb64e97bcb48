import json
from pathlib import Path
from typing import Annotated, Any

import typer

from knowwhen.cli import model_options as flags
from knowwhen.cli import probing_options as shared
from knowwhen.cli.options import AsJson, given, option, switch
from knowwhen.cli.output import note, say, say_beside
from knowwhen.errors import InputError, flag_name
from knowwhen.lab import probing
from knowwhen.storage.files import check_distinct, check_writable, is_file

AD_HOC = "One prompt of the moment"
OF_FACTS = (
    *("output", "report", "relations", "template", "prompts", "source"),
    *("only", "limit", "uhn", "oracle"),
)


def probe(
    context: typer.Context,
    model: shared.ModelName,
    facts: Annotated[Path | None, typer.Argument(metavar="[FACTS]", help=shared.FACTS_HELP)] = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="Write the answers as records.")
    ] = None,
    report: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write a page on each relation's prompts.")
    ] = None,
    as_json: AsJson = False,
    relations: shared.Relations = None,
    template: shared.Template = None,
    prompts: Annotated[
        Path | None, option(shared.TEMPLATES, "What a search found, to use instead.", "FILE")
    ] = None,
    source: shared.Sources = None,
    oracle: Annotated[
        bool, switch(shared.TEMPLATES, "--oracle", "Also count what any template gets right.")
    ] = False,
    vocab: shared.Vocab = None,
    candidates: shared.Candidates = None,
    only: shared.Only = None,
    uhn: Annotated[
        bool, switch(shared.FACTS, "--uhn", "Leave out facts that the subject gives away.")
    ] = False,
    limit: shared.Limit = None,
    seed: flags.Seed = 0,
    prompt: Annotated[
        str | None, option(AD_HOC, "In place of FACTS: `Dante was born in [Y].`", "TEXT")
    ] = None,
    top: Annotated[
        int | None, option(AD_HOC, "Predictions to show.", "N", probing.DEFAULT_TOP_PREDICTIONS)
    ] = None,
    no_chat: flags.NoChat = False,
    thinking_tokens: flags.ThinkingTokens = None,
    base_url: flags.BaseUrl = None,
    api_key_env: flags.ApiKeyEnv = None,
    concurrency: flags.Concurrency = None,
    rate_limit: flags.RateLimit = None,
    timeout: flags.Timeout = None,
    retries: flags.Retries = None,
    param: flags.Params = None,
    local: flags.Local = False,
    device: flags.Device = None,
    batch_size: shared.BatchSize = None,
) -> None:
    """Ask a model facts through templates, to see what it knows.

    Example: `knowwhen probe facts.csv --relations relations.csv
    --model google-bert/bert-base-cased`

    Example: `knowwhen probe --prompt 'Dante was born in [Y].' --model google-bert/bert-base-cased`
    """
    present = context.params
    if (facts is None) == (prompt is None):
        raise InputError("Give either a file of FACTS, or one --prompt.")
    if idle := given(present, ("top",) if prompt is None else OF_FACTS):
        needed = "--prompt" if prompt is None else "FACTS"
        raise InputError(f"{flag_name(next(iter(idle)))} does nothing without {needed}. Drop it.")
    if facts is None:
        _show_predictions(present)
        return
    from knowwhen.lab.probing import probe as library
    from knowwhen.records.writing import check_format, write_rows

    outputs = list(filter(None, (output, report)))
    inputs = (facts, relations, template, prompts, vocab, candidates)
    check_distinct((Path(own) for own in inputs if is_file(own)), outputs)
    for path in outputs:
        check_writable(path)
    if output:
        check_format(output)
    results = library.probe(facts, **shared.arguments(present, "uhn", "oracle"))
    if output:
        write_rows(output, results.rows)
    if report:
        results.write_page(report)
    say_beside(outputs, json.dumps(results.to_dict(), indent=1) if as_json else results.summary())
    for path in outputs:
        if as_json:
            note(f"Wrote {path}")
        else:
            say_beside(outputs, f"Wrote {path}")


def _show_predictions(present: dict[str, Any]) -> None:
    from knowwhen.lab.probing.running import fill_blank

    settings = given(present, ("vocab", "candidates", "top"))
    shares = fill_blank(present["prompt"], model=shared.model_from(present), **settings)
    lines = (f"{share:7.1%}  {word}" for word, share in shares.items())
    say(json.dumps({"predictions": shares}, indent=1) if present["as_json"] else "\n".join(lines))

import json
from pathlib import Path
from typing import Annotated

import typer

from knowwhen.cli import fine_tuning_options as tuning
from knowwhen.cli.options import AsJson, EncoderName, EntailmentName, Features, GroupBy, Quality
from knowwhen.cli.output import note, say
from knowwhen.methods import BY_QUALITY, DEFAULT_QUALITY
from knowwhen.storage.files import check_distinct, write_together


def compare(
    context: typer.Context,
    train: Annotated[Path, typer.Argument(metavar="TRAIN", help="Graded answers to fit on.")],
    test: Annotated[Path, typer.Argument(metavar="TEST", help="Graded answers to measure on.")],
    methods: Annotated[
        str | None,
        typer.Option(
            metavar="A,B",
            help="Names as for `fit --method`.",
            show_default="all but stacked-apricot",
        ),
    ] = None,
    output: Annotated[
        list[Path] | None,
        typer.Option(
            "--output",
            "-o",
            metavar="FILE",
            help="Also write .html, .md, .tex or .json. May be repeated.",
        ),
    ] = None,
    as_json: AsJson = False,
    ablate: Annotated[
        bool, typer.Option("--ablate", help="Also fine-tune on each set of inputs.")
    ] = False,
    seeds: Annotated[
        int, typer.Option(metavar="N", help="Fit with this many seeds. From 3, add the ASO test.")
    ] = 1,
    seed: Annotated[int, typer.Option(metavar="N", help="The first of those seeds.")] = 0,
    quality: Quality = DEFAULT_QUALITY,
    encoder: EncoderName = BY_QUALITY,
    entailment: EntailmentName = None,
    group_by: GroupBy = None,
    feature: Features = None,
    validation: tuning.Validation = None,
    preset: tuning.Preset = None,
    backbone: tuning.Backbone = None,
    inputs: tuning.Inputs = None,
    steps: tuning.Steps = None,
    learning_rate: tuning.LearningRate = None,
    weight_decay: tuning.WeightDecay = None,
    batch_size: tuning.BatchSize = None,
    max_tokens: tuning.MaxTokens = None,
    class_weights: tuning.ClassWeights = None,
    tune: tuning.Tune = None,
    device: tuning.Device = None,
) -> None:
    """Fit several methods on one file, and measure them side by side on another.

    Example: `knowwhen compare train.jsonl test.jsonl -o comparison.html`
    """
    from knowwhen.evaluation.comparison import comparing
    from knowwhen.report.html.comparison import check_output, content_for
    from knowwhen.storage import checkpoints

    outputs = output or []
    check_distinct(filter(None, (train, test, validation)), outputs)
    for path in outputs:
        check_output(path)
    progress = checkpoints.beside(outputs[0]) if outputs else None
    comparison = comparing.compare(
        train,
        test,
        methods=methods,
        ablate=ablate,
        seeds=seeds,
        seed=seed,
        quality=quality,
        encoder=encoder,
        entailment=entailment,
        group_by=group_by,
        features=feature or (),
        validation=validation,
        fine_tuning=tuning.fine_tuning_from(context.params, progress),
    )
    write_together({path: content_for(comparison, path) for path in outputs})
    if progress:
        checkpoints.clear(progress)
    say(json.dumps(comparison.to_dict(), indent=1) if as_json else comparison.summary())
    for path in outputs:
        note(f"Wrote {path}")

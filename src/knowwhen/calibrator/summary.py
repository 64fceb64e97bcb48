"""Tell in plain words what a calibrator uses, how well it does and what it guarantees."""

import math
from collections.abc import Iterator

from knowwhen.calibrator.curve_summary import draw_curve
from knowwhen.calibrator.groups import FEWEST_ROWS_OF_A_VALUE, MOST_VALUES, shown
from knowwhen.calibrator.manifest import (
    ByColumn,
    CascadeFigures,
    Figures,
    Guarantee,
    HeldOut,
    Manifest,
)
from knowwhen.errors import count
from knowwhen.evidence.signals import describe
from knowwhen.methods.apricot.settings import FineTuned
from knowwhen.methods.registry import METHODS
from knowwhen.stats.risk_control import fewest_answers
from knowwhen.terminal.wrapping import wrap

LONGEST_NAME = 20


def summarise_fit(manifest: Manifest) -> str:
    held_out = manifest.held_out
    paragraphs = [wrap(_inputs(manifest)), _table(held_out), wrap(_against_constant(held_out))]
    guarantee = manifest.guarantee
    if held_out.learning_curve:
        paragraphs.append(draw_curve(held_out.learning_curve))
    if manifest.cascade:
        paragraphs.append(wrap(_cascade(manifest.cascade)))
    if by := manifest.by:
        paragraphs += [_table_by(by, guarantee), wrap(_other_values(by, manifest.rows, guarantee))]
        paragraphs += [wrap(_certified_by(by.column, guarantee))] if guarantee else []
    elif guarantee:
        paragraphs.append(
            wrap((_certified if guarantee.is_certified else _not_certified)(guarantee))
        )
    return "\n\n".join(paragraphs)


def _inputs(manifest: Manifest) -> str:
    encoder = f"the encoder {manifest.encoder.name}" if manifest.encoder else "no encoder"
    read = [*manifest.texts, *manifest.signals, *["samples"] * bool(manifest.cascade)]
    read += [manifest.by.column] if manifest.by else []
    is_stack = "quality" in METHODS[manifest.method].arguments
    article = "an" if manifest.method[0] in "aeiou" else "a"
    sentences = [
        f"Fitted {article} {manifest.method} calibrator on {count(manifest.rows, 'answer')}, "
        f"{manifest.accuracy:.1%} of them right"
        f"{f', with {encoder}' if is_stack else ''}.",
        f"It reads: {describe(dict.fromkeys(read)) or 'nothing'}.",
    ]
    if manifest.entailment:
        sources = {"context": "passages", "samples": "samples"}
        checked = " and ".join(word for name, word in sources.items() if name in manifest.signals)
        sentences.append(f"{manifest.entailment} checks what follows from {checked}.")
    if manifest.started_from:
        sentences.append(f"It started from calibrator {manifest.started_from}.")
    if manifest.success_rate is not None:
        sentences.append(
            f"Success rate: {manifest.success_rate:.1%} of replies state a confidence. The other "
            "rows get the base rate."
        )
    if manifest.fine_tuned:
        sentences += _fine_tuning(manifest.fine_tuned)
    return " ".join(sentences)


def _fine_tuning(tuned: FineTuned) -> Iterator[str]:
    recipe = tuned.recipe
    yield (
        f"{recipe.backbone} was fine-tuned on {count(tuned.training_rows, 'row')}, and step "
        f"{tuned.best_step:,} of {recipe.steps:,} did best on the {tuned.validation_rows:,} "
        "validation rows."
    )
    if tuned.trials:
        yield (
            f"A search of {count(tuned.trials, 'trial')} chose a learning rate of "
            f"{recipe.learning_rate:.3g} and a weight decay of {recipe.weight_decay:.3g}."
        )
    if tuned.clusters and tuned.clusters.count:
        yield (
            f"Its targets came from {count(tuned.clusters.count, 'cluster')} of questions, by "
            f"{recipe.cluster_encoder}; "
            f"{tuned.clusters.noise_share:.0%} of rows are in none and kept their own label."
        )
    elif tuned.clusters:
        yield "No clusters were found, so its targets were the labels."


def _table(held_out: HeldOut) -> str:
    rows = {"calibrator": held_out.calibrator, "constant": held_out.constant}
    rows |= {f"raw {name}": figures for name, figures in held_out.raw_signals.items()}
    width = max(map(len, rows)) + 2

    def line(name: str, *cells: str) -> str:
        return f"  {name:<{width}}{cells[0]:<24}{cells[1]:<9}{cells[2]:<9}{cells[3]:>6}"

    def cells(figures: Figures) -> tuple[str, ...]:
        auroc = "-" if figures.auroc.value is None else str(figures.auroc)
        return auroc, _value(figures.brier.value), _value(figures.ece.value), f"{figures.n:,}"

    return "\n".join(
        [
            line("Held out", "AUROC (95% interval)", "Brier", "ECE", "Rows"),
            *(line(name, *cells(figures)) for name, figures in rows.items()),
        ]
    )


def _against_constant(held_out: HeldOut) -> str:
    gain = held_out.brier_gain
    if gain.value and gain.low and gain.low > 0 and held_out.constant.brier.value:
        share = gain.value / held_out.constant.brier.value
        return f"It beats a constant: its squared error (Brier) is {share:.0%} lower."
    if (held_out.calibrator.auroc.low or 0) > 0.5:
        return (
            "It ranks right answers above wrong ones, but in squared error (Brier) it is no better "
            "than a constant, as far as these rows can show. Take its confidences as an order, "
            "not as probabilities."
        )
    return (
        "It is no better than a constant, as far as these rows can show. Do not rely on it to tell "
        "right answers from wrong. More rows may help; token_logprobs or samples often help more."
    )


def _cascade(cascade: CascadeFigures) -> str:
    sentences = [
        f"Cascade: it draws {cascade.mean_samples:.1f} samples an answer on average, and at most "
        f"{cascade.most_samples}."
    ]
    if cascade.auroc:
        sentences.append(
            "On the training rows, held out, its AUROC is {:.3f} without samples, {:.3f} as it "
            "runs, and {:.3f} with all of them.".format(*cascade.auroc)
        )
    if cascade.ran_out:
        sentences.append(
            f"{count(cascade.ran_out, 'reserved row')} ran out of samples while in doubt, and "
            "counted against the guarantee: as answered if wrong, and as withheld if right."
        )
    return " ".join(sentences)


def _table_by(by: ByColumn, guarantee: Guarantee | None) -> str:
    titles = ["Rows", "Right (95% interval)", "Confidence", "AUROC"]
    titles += ["Threshold", "Answered", "More rows"] if guarantee else []
    lines = [[by.column, *titles]]
    for value, own in by.values.items():
        right = "-" if own.accuracy.value is None else str(own.accuracy)
        cells = [shown(value), f"{own.rows:,}", right, _value(own.confidence), _value(own.auroc)]
        if guarantee and (part := guarantee.by_value[value]):
            cells += [_value(part.threshold, "none"), f"{part.coverage:.0%}"]
            cells += [f"{_two_digits(part.more_rows_needed):,}" if part.more_rows_needed else "-"]
        lines.append(cells)
    for cells in lines:
        name = " ".join(cells[0].split())
        cells[0] = name if len(name) <= LONGEST_NAME else f"{name[: LONGEST_NAME - 3]}..."
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return "\n".join(
        f"  {name:<{widths[0]}}  {'  '.join(map(str.rjust, cells, widths[1:]))}"
        for name, *cells in lines
    )


def _other_values(by: ByColumn, rows: int, guarantee: Guarantee | None) -> str:
    rare = rows - sum(own.rows for own in by.values.values())
    why = f"have fewer than {FEWEST_ROWS_OF_A_VALUE} rows"
    why = f"are not among the {MOST_VALUES} commonest" if len(by.values) == MOST_VALUES else why
    return (
        f"Each of these is calibrated on its own. A row with any other {by.column!r} gets the "
        f"pooled confidence{', and is always abstained on' if guarantee else ''}."
        + f" That goes for {count(rare, 'row')} here, whose values {why}."
        * bool(rare)
    )


def _certified_by(column: str, guarantee: Guarantee) -> str:
    parts = guarantee.by_value
    failed = sum(not own.is_certified for own in parts.values())
    if guarantee.is_certified:
        where = f"within each {column!r}, of the answers at or above its threshold"
        sentences = [_promise(guarantee, where, " for all of them at once")]
        if failed:
            sentences.append(
                f"No threshold could be certified for {failed} of the {len(parts)} values, so "
                "it always abstains on those."
            )
    else:
        sentences = [
            f"No threshold could be certified for a risk of {_percent(guarantee.max_risk)} for any "
            f"{column!r}, so it will abstain on everything."
        ]
    if failed:
        sentences.append(
            "'More rows' estimates how many more of a value it would take. Where it gives none, "
            "even the most confident answers are not seen to be right often enough. You can also "
            "merge values, add signals, or raise --max-risk."
        )
    return " ".join(sentences)


def _certified(guarantee: Guarantee) -> str:
    where = f"of the answers with a confidence of at least {guarantee.threshold:.3f}"
    return _promise(guarantee, where)


def _promise(guarantee: Guarantee, where: str, at_once: str = "") -> str:
    counting = ", counting each question or group once" if guarantee.one_row_per_group else ""
    return (
        f"Guarantee: {where}, at most {_percent(guarantee.max_risk)} are wrong. This holds"
        f"{at_once} with probability "
        f"{_percent(1 - guarantee.delta)}, for new questions like these{counting}. Coverage: it "
        f"answers {guarantee.coverage:.0%} of questions ({guarantee.answered:,} of "
        f"{guarantee.reserved:,} reserved rows, with {count(guarantee.errors, 'error')}) and "
        "abstains on the rest."
    )


def _not_certified(guarantee: Guarantee) -> str:
    risk, fewest = _percent(guarantee.max_risk), fewest_answers(guarantee.max_risk, guarantee.delta)
    parts = [
        f"No threshold could be certified for a risk of {risk}, so it will abstain on everything.",
        f"The test had {count(guarantee.reserved, 'reserved row')}, and needs at least {fewest:,} "
        "answers even if none is wrong.",
        f"The most confident answers are wrong about {guarantee.lowest_risk:.0%} of the time.",
    ]
    if guarantee.more_rows_needed:
        parts.append(
            f"It would take about {_two_digits(guarantee.more_rows_needed):,} more rows like "
            "these, or a higher --max-risk."
        )
    else:
        parts.append(
            "More rows help only if they make the calibrator sharper. Add signals such as "
            "token_logprobs or samples, or set --max-risk well above that rate."
        )
    return " ".join(parts)


def _value(number: float | None, lacking: str = "-") -> str:
    return lacking if number is None else f"{number:.3f}"


def _percent(share: float) -> str:
    return f"{100 * share:g}%"


def _two_digits(number: int) -> int:
    step: int = 10 ** max(len(str(number)) - 2, 0)
    return math.ceil(number / step) * step

"""The summary of a fit: what a calibrator uses, how well it does and what it guarantees."""

import math
from collections.abc import Iterator, Sequence

from knowwhen.calibrator.groups import FEWEST_ROWS_OF_A_VALUE, MOST_VALUES, shown
from knowwhen.calibrator.guarantee import Guarantee, LossGuarantee, PartGuarantee
from knowwhen.calibrator.manifest import (
    ByColumn,
    CascadeFigures,
    Certification,
    CurvePoint,
    HeldOut,
    Manifest,
    PartFigures,
    ReaderFigures,
)
from knowwhen.calibrator.scope import with_pattern
from knowwhen.errors import count, setting
from knowwhen.evidence.signals import describe
from knowwhen.methods.fine_tuned import FineTuned
from knowwhen.stats.risk_control import fewest_answers
from knowwhen.terminal.tables import format_table
from knowwhen.terminal.wrapping import wrap

NOT_PROBABILITIES = (
    "These scores rank answers, but they are not yet probabilities, as the calibrator has seen no "
    "label. `knowwhen certify` makes them so."
)
LONGEST_NAME = 20
BAR_WIDTH = 50
MOST_PATTERNS_SHOWN = 3
GAIN_WORTH_LABELS = 0.005  # In AUROC.


def summarise_fit(manifest: Manifest) -> str:
    return "\n\n".join(_paragraphs(manifest))


def _paragraphs(manifest: Manifest) -> Iterator[str]:
    held_out, guarantee, by = manifest.held_out, manifest.guarantee, manifest.by
    yield wrap(_inputs(manifest))
    if held_out:
        yield from (_table(held_out), wrap(_against_constant(held_out)))
    elif not manifest.calibrated:
        yield wrap(NOT_PROBABILITIES)
    if held_out and held_out.learning_curve:
        yield draw_curve(held_out.learning_curve)
    if manifest.reader:
        yield wrap(_reader(manifest.reader))
    if manifest.cascade:
        yield wrap(_cascade(manifest.cascade))
    if by:
        each = guarantee if guarantee and guarantee.by_value else None
        yield from (_table_by(by, each), wrap(_other_values(by, manifest.rows, each)))
    if manifest.certification:
        yield wrap(_labels(manifest.certification))
    if guarantee:
        yield wrap(state_guarantee(guarantee, manifest.by_column, manifest.certification))
        if guarantee.is_certified and guarantee.other_patterns:
            yield from _other_patterns(guarantee)
    if manifest.loss_guarantee:
        yield wrap(state_escalation(manifest.loss_guarantee))
    if manifest.parts:
        yield wrap(_parts(manifest.parts))
    if manifest.part_guarantee:
        yield wrap(state_trimming(manifest.part_guarantee))


def _parts(parts: PartFigures) -> str:
    title, number = f"{parts.noun.title()}s", count(parts.parts, parts.noun)
    if not parts.calibrated:
        return (
            f"{title}: each is ranked among the log's {number}. For probabilities, fit "
            f"{setting('parts')} on answers with labels."
        )
    if not parts.marked_answers:
        remedy = "mark the wrong ones in 'wrong_spans', as a click does in `knowwhen label --web`"
        return (
            f"{title}: it learned from {number}, knowing only which answers are wrong. To measure "
            "their confidences, and to sharpen them, "
            f"{'give the right ones in references' if parts.noun == 'field' else remedy}."
        )
    said = [
        f"{title}: it learned from {number}, knowing the wrong ones in "
        f"{count(parts.marked_answers, 'answer')}."
    ]
    if parts.unmarked_answers:
        said.append(f"Wrong answers with no mark: {parts.unmarked_answers:,}.")
    if figures := parts.held_out:
        said.append(
            f"Held out, with {parts.share_right:.1%} of them right, the AUROC is {figures.auroc} "
            f"and the ECE {_figure(figures.ece.value)}."
        )
    return " ".join(said)


def state_trimming(guarantee: PartGuarantee) -> str:
    """Say what is guaranteed of trimmed answers, or why nothing is."""
    risk, nothing_left = _percent(guarantee.max_risk), "Every trimmed answer will be empty."
    if guarantee.declined_because:
        return f"No trimming is guaranteed, because {guarantee.declined_because}. {nothing_left}"
    passed = [test for test in guarantee.tests if test.threshold is not None]
    if not passed:
        return (
            f"No trimming could be certified for a risk of {risk}. {nothing_left} The test had "
            f"{count(guarantee.tests[0].reserved, 'reserved question')}, and needs at least "
            f"{fewest_answers(guarantee.max_risk, guarantee.delta):,}. Add rows, or raise "
            f"{setting('max_part_risk')}."
        )
    usual, *others = passed
    rows = f", in rows {with_pattern(usual.missing)}" if usual.missing else ""
    said = [
        f"Trimming: once the sentences below {usual.threshold:.3f} are dropped{rows}, at most "
        f"{risk} of answers still hold a wrong one. This holds with probability "
        f"{_percent(1 - guarantee.delta)}, for new questions like these. On "
        f"{count(usual.reserved, 'reserved question')} it keeps {usual.right_kept:.0%} of the "
        f"right sentences, and {usual.still_wrong:.0%} of answers stay wrong."
    ]
    said += [
        f"In rows {with_pattern(t.missing)} it keeps {t.right_kept:.0%}."
        for t in others[:MOST_PATTERNS_SHOWN]
    ]
    if guarantee.judge:
        said.append(judge_caveat(guarantee.judge))
    return " ".join(filter(None, [*said, guarantee.recent_only]))


def state_escalation(guarantee: LossGuarantee) -> str:
    """Say what is guaranteed of escalation, or why nothing is."""
    points, everything = f"{100 * guarantee.max_loss:g}-point", "Every answer will be escalated."
    if guarantee.declined_because:
        return f"No guarantee is given, because {guarantee.declined_because}. {everything}"
    usual = next((test for test in guarantee.tests if test.threshold is not None), None)
    if usual is None:
        return (
            f"No threshold could be certified for a {points} loss of accuracy, on "
            f"{count(guarantee.tests[0].reserved, 'reserved question')}. {everything} Add rows, or "
            f"raise {setting('max_loss')}. {guarantee.recent_only or ''}"
        ).strip()
    rows = f", in rows {with_pattern(usual.missing)}" if usual.missing else ""
    said = [
        f"Guarantee: escalating the answers below {usual.threshold:.3f}{rows} keeps accuracy "
        f"within a {points} loss of always asking the stronger model. This holds with probability "
        f"{_percent(1 - guarantee.delta)}, for new questions like these. Of "
        f"{count(usual.reserved, 'reserved question')} it escalates {usual.escalated:.0%}, and "
        f"gets {usual.accuracy:.1%} right where the stronger model gets "
        f"{usual.fallback_accuracy:.1%}.",
        guarantee.judge and judge_caveat(guarantee.judge),
        guarantee.recent_only,
    ]
    return " ".join(filter(None, said))


def state_guarantee(
    guarantee: Guarantee, by: str | None, certification: Certification | None
) -> str:
    """Say what is guaranteed, or why nothing is, with every condition that it depends on."""
    if guarantee.declined_because:
        return (
            f"No guarantee is given, because {guarantee.declined_because}. The calibrator will "
            "abstain on everything."
        )
    if certification:
        return _certified_by_asking(guarantee, certification)
    sentences = [_certified_by(by, guarantee) if by else _certified(guarantee)]
    if guarantee.judge and guarantee.is_certified:
        sentences.append(judge_caveat(guarantee.judge))
    if guarantee.unlabelled:
        sentences.append(
            f"{count(guarantee.unlabelled, 'reserved row')} drawn for audit had no label, and "
            "counted as wrong. Label every audited row, and fit again."
        )
    if guarantee.recent_only:
        sentences.append(guarantee.recent_only)
    if guarantee.advice and not guarantee.has_threshold:
        sentences.append(
            f"As advice, and no promise: these rows could have certified a risk of "
            f"{_percent(guarantee.advice.max_risk)}{' for the best value' if by else ''}, at a "
            f"coverage of about {guarantee.advice.coverage:.0%}."
        )
    return " ".join(sentences)


def _labels(certification: Certification) -> str:
    sentences = [
        f"A person labelled {count(certification.labels, 'answer')}, and found "
        f"{certification.wrong:,} wrong. The confidences are now probabilities, fitted on those "
        "labels. Low ones are rough, as few such answers were asked about."
    ]
    if certification.skipped:
        sentences.append(
            f"Skipped, and so counted as wrong in the test: {certification.skipped:,}."
        )
    if certification.judge:
        sentences.append(
            f"On these rows, which were chosen for their high scores: {certification.judge}"
        )
    return " ".join(sentences)


def _certified_by_asking(guarantee: Guarantee, certification: Certification) -> str:
    if guarantee.threshold is not None:
        where = f"of the answers with a confidence of at least {guarantee.threshold:.3f}"
        more = (
            ""
            if certification.is_finished
            else " More labels may raise that: run it again, with a higher budget if need be."
        )
        return (
            f"{_promise(guarantee, where)} Coverage: it answers {guarantee.coverage:.0%} of the "
            f"log's questions, and abstains on the rest.{more}"
        )
    outlook = "More labels may get there: run it again, with a higher budget if need be."
    if certification.is_finished:
        outlook = (
            "More labels will not help, as even the most confident answers are wrong too often. "
            "Add signals such as samples, or allow a higher risk."
        )
    risk = _percent(guarantee.max_risk)
    return (
        f"No threshold is certified for a risk of {risk}, so it abstains on everything. {outlook}"
    )


def judge_caveat(judge: str) -> str:
    """Say that a guarantee rests on a model's labels."""
    named = "A judge" if judge == "judge" else f"The judge {judge}"
    return (
        f"{named} made the labels, so the guarantee holds only as that judge sees it: a wrong "
        "answer that the judge passes counts as right."
    )


def _other_patterns(guarantee: Guarantee) -> Iterator[str]:
    yield wrap(
        "Rows with other signals are tested separately, at the same risk. Where there is no "
        "threshold, or no line here, they are abstained on."
    )
    lines = [["Threshold", "Answered", "Rows"]]
    for pattern in guarantee.other_patterns:
        threshold = _figure(pattern.threshold, "by value" if pattern.has_threshold else "none")
        lines.append([threshold, f"{pattern.coverage:.0%}", with_pattern(pattern.missing or ())])
    yield format_table(lines, right=[0, 1], wrap_last=True)


def _inputs(manifest: Manifest) -> str:
    encoder = f"the encoder {manifest.encoder.name}" if manifest.encoder else "no encoder"
    read = [*manifest.texts, *manifest.signals]
    if manifest.reads_calls:
        read.append("tool_calls")
    if manifest.cascade:
        read.append("samples")
    if manifest.by:
        read.append(manifest.by.column)
    rows = count(manifest.rows, "answer")
    if manifest.held_out is None:
        opening = (
            f"Fitted a calibrator on {rows} without labels, by the known direction of each cue"
        )
    else:
        article = "an" if manifest.method[0] in "aeiou" else "a"
        right = f"{manifest.accuracy:.1%} of them right"
        opening = f"Fitted {article} {manifest.method} calibrator on {rows}, {right}"
    if manifest.encoder or manifest.method.startswith("stacked"):
        opening += f", with {encoder}"
    sentences = [f"{opening}.", f"It reads: {describe(dict.fromkeys(read)) or 'nothing'}."]
    if used := manifest.documents:
        of_files = f" of {count(used.files, 'file')}" if used.files else ""
        sentences.append(
            f"It looks each answer up in {count(used.passages, 'passage')}{of_files}, which cover "
            f"{used.covered:.0%} of these questions."
        )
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
    lines = [["Held out", "AUROC (95% interval)", "Brier", "ECE", "Rows"]]
    for name, figures in rows.items():
        auroc = "-" if figures.auroc.value is None else str(figures.auroc)
        brier, ece = _figure(figures.brier.value), _figure(figures.ece.value)
        lines.append([name, auroc, brier, ece, f"{figures.n:,}"])
    return format_table(lines, right=[4])


def draw_curve(points: Sequence[CurvePoint]) -> str:
    """Draw the learning curve as bars, and say whether more labels are likely to pay."""
    if len(points) < 2:
        return "There are too few rows to fit on half of them, and so no learning curve."
    lines = [["Labels", "Brier", "AUROC", "0.5".ljust(BAR_WIDTH - 1) + "1"]]
    for point in points:
        bar = ("#" * round(max(point.auroc - 0.5, 0) * 2 * BAR_WIDTH)).ljust(BAR_WIDTH, ".")
        lines.append([f"{point.rows:,}", _figure(point.brier), _figure(point.auroc), bar])
    gain = points[-1].auroc - points[-2].auroc
    outlook = (
        "The next usually adds about as much, or a little less."
        if min(gain, points[-1].auroc - 0.5) >= GAIN_WORTH_LABELS  # Below 0.5, a gain is luck.
        else "Further signals are likely to buy more than further labels."
    )
    advice = f"The last doubling of the labels changed the AUROC by {gain:+.3f}. {outlook}"
    return f"{format_table(lines, right=[0])}\n\n{wrap(advice)}"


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


def _reader(reader: ReaderFigures) -> str:
    reads = f"Second reader: {reader.name} reads {reader.share_read:.0%} of the answers."
    if (gain := reader.auroc_gain) is None:
        return f"{reads} Without labels, what it adds is not known."
    advice = f" That may be chance, and a fit without {setting('reader')} is much faster."
    return f"{reads} Held out, it adds {gain} to the AUROC.{'' if (gain.low or 0) > 0 else advice}"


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
    for value, figures in by.values.items():
        name = " ".join(shown(value).split())
        right = "-" if figures.accuracy.value is None else str(figures.accuracy)
        cells = [
            name,
            f"{figures.rows:,}",
            right,
            _figure(figures.confidence),
            _figure(figures.auroc),
        ]
        if guarantee:
            part = guarantee.by_value[value]
            more_rows = f"{_rounded_up(part.more_rows_needed):,}" if part.more_rows_needed else "-"
            cells += [_figure(part.threshold, "none"), f"{part.coverage:.0%}", more_rows]
        lines.append(cells)
    for cells in lines:
        if len(cells[0]) > LONGEST_NAME:
            cells[0] = f"{cells[0][: LONGEST_NAME - 3]}..."
    return format_table(lines, right=range(1, len(titles) + 1))


def _other_values(by: ByColumn, rows: int, guarantee: Guarantee | None) -> str:
    text = (
        f"Each of these is calibrated on its own. A row with any other {by.column!r} gets the "
        f"pooled confidence{', and is always abstained on' if guarantee else ''}."
    )
    if rare := rows - sum(figures.rows for figures in by.values.values()):
        why = f"have fewer than {FEWEST_ROWS_OF_A_VALUE} rows"
        if len(by.values) == MOST_VALUES:
            why = f"are not among the {MOST_VALUES} commonest"
        text += f" That goes for {count(rare, 'row')} here, whose values {why}."
    return text


def _certified_by(column: str, guarantee: Guarantee) -> str:
    parts = guarantee.by_value
    failed = sum(not part.is_certified for part in parts.values())
    if guarantee.has_threshold:
        where = f"within each {column!r}, of the answers at or above its threshold"
        sentences = [_promise(guarantee, where, " for all of them at once"), _coverage(guarantee)]
        if failed:
            sentences.append(
                f"No threshold could be certified for {failed} of the {len(parts)} values, so "
                "it always abstains on those."
            )
    else:
        sentences = [
            f"No threshold could be certified for a risk of {_percent(guarantee.max_risk)} for any "
            f"{column!r}, so it will abstain on {_what_is_withheld(guarantee)}."
        ]
    if failed:
        sentences.append(
            "'More rows' estimates how many more of a value it would take. Where it gives none, "
            "even the most confident answers are not seen to be right often enough. You can also "
            f"merge values, add signals, or raise {setting('max_risk')}."
        )
    return " ".join(sentences)


def _certified(guarantee: Guarantee) -> str:
    if not guarantee.has_threshold:
        return _not_certified(guarantee)
    where = f"of the answers with a confidence of at least {guarantee.threshold:.3f}"
    return f"{_promise(guarantee, where)} {_coverage(guarantee)}"


def _promise(guarantee: Guarantee, where: str, at_once: str = "") -> str:
    counting = ", counting each question or group once" if guarantee.one_row_per_group else ""
    rows = f", in rows {with_pattern(guarantee.missing)}" if guarantee.missing else ""
    as_judged = " as the judge sees it" if guarantee.judge else ""
    return (
        f"Guarantee: {where}{rows}, at most {_percent(guarantee.max_risk)} are wrong"
        f"{as_judged}. This holds"
        f"{at_once} with probability "
        f"{_percent(1 - guarantee.delta)}, for new questions like these{counting}."
    )


def _coverage(guarantee: Guarantee) -> str:
    return (
        f"Coverage: it answers {guarantee.coverage:.0%} of questions ({guarantee.answered:,} of "
        f"{guarantee.reserved:,} reserved rows, with {count(guarantee.errors, 'error')}) and "
        "abstains on the rest."
    )


def _not_certified(guarantee: Guarantee) -> str:
    risk, fewest = _percent(guarantee.max_risk), fewest_answers(guarantee.max_risk, guarantee.delta)
    parts = [
        f"No threshold could be certified for a risk of {risk}, so it will abstain on "
        f"{_what_is_withheld(guarantee)}.",
        f"The test had {count(guarantee.reserved, 'reserved row')}, and needs at least {fewest:,} "
        "answers even if none is wrong.",
        f"The most confident answers are wrong about {guarantee.lowest_risk:.0%} of the time.",
    ]
    if guarantee.more_rows_needed:
        parts.append(
            f"It would take about {_rounded_up(guarantee.more_rows_needed):,} more rows like "
            f"these, or a higher {setting('max_risk')}."
        )
    else:
        parts.append(
            "More rows help only if they make the calibrator sharper. Add signals such as "
            f"token_logprobs or samples, or set {setting('max_risk')} well above that rate."
        )
    return " ".join(parts)


def _what_is_withheld(guarantee: Guarantee) -> str:
    return (
        f"rows {with_pattern(guarantee.missing or ())}" if guarantee.is_certified else "everything"
    )


def _figure(number: float | None, lacking: str = "-") -> str:
    return lacking if number is None else f"{number:.3f}"


def _percent(share: float) -> str:
    return f"{100 * share:g}%"


def _rounded_up(number: int) -> int:
    """Round an estimate up to two significant digits."""
    step: int = 10 ** max(len(str(number)) - 2, 0)
    return math.ceil(number / step) * step

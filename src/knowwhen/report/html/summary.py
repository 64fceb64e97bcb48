"""A report's results in a few plain sentences, for its page and for the terminal."""

from knowwhen.errors import count
from knowwhen.report.analysis.results import Analysis, Dataset, Finding, systems_on
from knowwhen.report.html.verdict import plain_verdict
from knowwhen.terminal.tables import Cell, Table, table_as_text
from knowwhen.terminal.wrapping import wrap

NO_FINDING = "No slice is worse than chance would explain."


def headline(analysis: Analysis) -> str:
    if len(analysis.datasets) == 1:
        return dataset_headline(analysis, analysis.datasets[0])
    systems, datasets = (
        count(len(analysis.grid), "system"),
        count(len(analysis.datasets), "dataset"),
    )
    return f"{analysis.title}: {systems} on {datasets}."


def dataset_headline(analysis: Analysis, dataset: Dataset) -> str:
    main, (first, *others) = dataset.metrics[0], dataset.leaderboard
    best = next(own for own in systems_on(analysis, dataset) if own.name == first.system)
    score, size = main.shown(best.metrics[main.name].value), count(dataset.items, analysis.item)
    if not others:
        return f"{main.title} is {score} on {size}."
    if tied := _tied_with(first.system, dataset):
        return f"{' and '.join([first.system, *tied])} tie for the lead on {main.noun}, at {score}."
    lead = f"{first.system} leads on {main.noun}, at {score}"
    rivals = [own.system for own in others if own.system not in first.beats]
    if not rivals:
        return (
            f"{lead}, clearly ahead of {'every other system' if others[1:] else others[0].system}."
        )
    named = count(len(rivals), "other system") if rivals[1:] else rivals[0]
    return f"{lead}, but its lead over {named} may be chance."


def _tied_with(name: str, dataset: Dataset) -> list[str]:
    ties = [{pair.first, pair.second} for pair in dataset.pairs if pair.gap.value == 0]
    return [other for other in dataset.systems if other != name and {name, other} in ties]


def whose(analysis: Analysis, finding: Finding) -> str:
    """Name a finding's system and dataset, as far as there are several."""
    names = [finding.system] * (len(analysis.grid) > 1)
    return " on ".join(names + [finding.dataset] * (len(analysis.datasets) > 1))


def summarise(analysis: Analysis) -> str:
    blocks = [wrap(headline(analysis))]
    blocks += [table_as_text(_scores(analysis, dataset)) for dataset in analysis.datasets]
    findings = [
        ": ".join(filter(None, (whose(analysis, f), f.sentence))) for f in analysis.findings
    ]
    blocks.append("\n".join(wrap(f"- {text}", "  ") for text in findings) or NO_FINDING)
    verdicts = [
        wrap(f"{system.source}: {plain_verdict(system.calibration).headline}")
        for system in analysis.systems
        if system.calibration and len(analysis.datasets) == 1
    ]
    return "\n\n".join(filter(None, [*blocks, "\n".join(verdicts)]))


def _scores(analysis: Analysis, dataset: Dataset) -> Table:
    systems = {system.name: system for system in systems_on(analysis, dataset)}
    main, *others = dataset.metrics
    rows = []
    for place in dataset.leaderboard:
        own = systems[place.system].metrics
        interval = f"({main.interval(own[main.name])})".replace("()", "")
        first = Cell(main.shown(own[main.name].value), interval)
        rows.append(
            [Cell(place.system), first, *(Cell(m.shown(own[m.name].value)) for m in others)]
        )
    title = f"{dataset.name}: {count(dataset.n, analysis.example)}"
    title += f", and {dataset.skipped:,} left out" * bool(dataset.skipped)
    return Table(title, ["System", *(metric.title for metric in dataset.metrics)], rows, None, [])

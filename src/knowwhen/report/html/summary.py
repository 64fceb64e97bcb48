"""A report's results in a few plain sentences, for its page and for the terminal."""

from knowwhen.errors import count
from knowwhen.report.analysis.results import Analysis, DatasetResults, Finding, systems_on
from knowwhen.report.html.verdict import plain_verdict
from knowwhen.terminal.tables import Cell, Table, table_as_text
from knowwhen.terminal.wrapping import wrap

NO_FINDING = "No slice is worse than chance would explain."


def headline(analysis: Analysis) -> str:
    """Return the sentence that opens a report."""
    if len(analysis.datasets) == 1:
        return dataset_headline(analysis, analysis.datasets[0])
    systems = count(len(analysis.grid), "system")
    datasets = count(len(analysis.datasets), "dataset")
    return f"{analysis.title}: {systems} on {datasets}."


def dataset_headline(analysis: Analysis, dataset: DatasetResults) -> str:
    """Say how the only system scores on a dataset, or which one leads and how clearly."""
    main, (first, *others) = dataset.metrics[0], dataset.leaderboard
    best = next(system for system in systems_on(analysis, dataset) if system.name == first.system)
    score, size = main.shown(best.metrics[main.name].value), count(dataset.items, analysis.item)
    if not others:
        return f"{main.title} is {score} on {size}."
    if tied := _tied_with(first.system, dataset):
        return f"{' and '.join([first.system, *tied])} tie for the lead on {main.noun}, at {score}."
    lead = f"{first.system} leads on {main.noun}, at {score}"
    unbeaten = [row.system for row in others if row.system not in first.beats]
    if not unbeaten:
        beaten = "every other system" if len(others) > 1 else others[0].system
        return f"{lead}, clearly ahead of {beaten}."
    named = count(len(unbeaten), "other system") if len(unbeaten) > 1 else unbeaten[0]
    return f"{lead}, but its lead over {named} may be chance."


def _tied_with(name: str, dataset: DatasetResults) -> list[str]:
    ties = [{pair.first, pair.second} for pair in dataset.pairs if pair.gap.value == 0]
    return [other for other in dataset.systems if other != name and {name, other} in ties]


def whose(analysis: Analysis, finding: Finding) -> str:
    """Name a finding's system and dataset, as far as there are several."""
    names = [finding.system] if len(analysis.grid) > 1 else []
    if len(analysis.datasets) > 1:
        names.append(finding.dataset)
    return " on ".join(names)


def summarise(analysis: Analysis) -> str:
    """Return the text that `knowwhen report` prints."""
    blocks = [wrap(headline(analysis))]
    blocks += [table_as_text(_scores(analysis, dataset)) for dataset in analysis.datasets]
    bullets = []
    for finding in analysis.findings:
        subject = whose(analysis, finding)
        text = f"{subject}: {finding.sentence}" if subject else finding.sentence
        bullets.append(wrap(f"- {text}", "  "))
    blocks.append("\n".join(bullets) or NO_FINDING)
    verdicts = [
        wrap(f"{system.source}: {plain_verdict(system.calibration).headline}")
        for system in analysis.systems
        if system.calibration and len(analysis.datasets) == 1
    ]
    return "\n\n".join(filter(None, [*blocks, "\n".join(verdicts)]))


def _scores(analysis: Analysis, dataset: DatasetResults) -> Table:
    """Return a dataset's leaderboard as a table."""
    systems = {system.name: system for system in systems_on(analysis, dataset)}
    main, *others = dataset.metrics
    rows = []
    for place in dataset.leaderboard:
        figures = systems[place.system].metrics
        interval = main.interval(figures[main.name])
        first = Cell(main.shown(figures[main.name].value), f"({interval})" if interval else "")
        rest = (Cell(metric.shown(figures[metric.name].value)) for metric in others)
        rows.append([Cell(place.system), first, *rest])
    title = f"{dataset.name}: {count(dataset.n, analysis.example)}"
    if dataset.skipped:
        title += f", and {dataset.skipped:,} left out"
    return Table(title, ["System", *(metric.title for metric in dataset.metrics)], rows, None, [])

"""The results of probing, in words and as a table."""

from knowwhen.errors import count
from knowwhen.lab.probing.results import Accuracy, Results
from knowwhen.terminal.tables import Cell, Table, table_as_text
from knowwhen.terminal.wrapping import wrap


def headline(results: Results) -> str:
    whose = f"With random {results.control}, " if results.control else ""
    said = f"{whose}{results.model} gets {results.micro_accuracy:.1%} of the facts right"
    if results.manual_accuracy is None:
        return f"{said}."
    return f"{said}, against {results.manual_accuracy:.1%} with the manual prompts."


def lead(results: Results) -> str:
    relations = count(len(results.relations), "relation")
    equally = ", which count equally" * (len(results.relations) > 1)
    sentences = [f"It was asked {count(results.n, 'fact')} of {relations}{equally}."]
    if results.left_out:
        sentences.append(f"Left out, as the object cannot be predicted: {results.left_out:,}.")
    sentences.append(
        f"Always giving a relation's commonest object would get {results.majority_accuracy:.1%}. "
        f"Macro accuracy, in which each object counts once, is {results.macro_accuracy:.1%}"
    )
    if results.manual_macro_accuracy is not None:
        sentences[-1] += f", against {results.manual_macro_accuracy:.1%} with the manual prompts"
    sentences[-1] += "."
    if results.oracle_accuracy is not None:
        sentences.append(
            f"Some template is right on {results.oracle_accuracy:.1%}: that oracle reads the "
            "answers, so it is only a diagnostic."
        )
    return " ".join(sentences)


def summarise(results: Results) -> str:
    compares = any(own.gain for own in results.relations.values())
    header = ["Relation", "Facts", "Micro accuracy", "Macro", "Majority"]
    rows = [
        _cells(f"{name} {own.label}".strip() if own.label != name else name, own, compares)
        for name, own in results.relations.items()
    ]
    rows += [_cells("Mean", results, compares)] * (len(rows) > 1)
    title = "In per cent, with 95% intervals:\n"
    table = Table(title, header + ["Manual", "Gain"] * compares, rows, None, [])
    return f"{table_as_text(table)}\n\n{wrap(f'{headline(results)} {lead(results)}')}"


def _cells(name: str, own: Accuracy, compares: bool) -> list[Cell]:
    def points(share: float | None, form: str = "5.1f") -> str:
        return "" if share is None else f"{100 * share:{form}}"

    low, high = (points(end, ".1f") for end in own.micro_interval)
    cells = [Cell(name), Cell(f"{own.n:,}"), Cell(points(own.micro_accuracy), f"({low} to {high})")]
    cells += [Cell(points(own.macro_accuracy)), Cell(points(own.majority_accuracy))]
    if not own.gain:
        return cells + [Cell("")] * 2 * compares
    reach = f"({points(own.gain.low, '+.1f')} to {points(own.gain.high, '+.1f')})"
    return [*cells, Cell(points(own.manual_accuracy)), Cell(points(own.gain.value, "+5.1f"), reach)]

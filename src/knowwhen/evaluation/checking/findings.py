"""What `check` found in a file, and how that is printed."""

from dataclasses import dataclass

from knowwhen.errors import count
from knowwhen.terminal.tables import format_table
from knowwhen.terminal.wrapping import wrap

MOST_COLUMNS_NAMED = 12
TITLE_WIDTH = 13


@dataclass(frozen=True, slots=True)
class FileCheck:
    """What `knowwhen check` found in a file, and the commands that it advises."""

    file: str
    rows: int
    bad_rows: int
    problems: list[str]  # Those of the first bad rows.
    fields: dict[str, str]  # Each field that is there, with where it is read from.
    other_columns: list[str]
    right: int
    wrong: int
    with_references: int  # Of the rows without a label.
    signals: dict[str, int]  # How many rows have each.
    usable_signals: list[str]
    empty_answers: int
    repeated_questions: int  # Rows that ask what an earlier row did.
    near_repeats: int  # Questions that are an earlier one in a wrapper, or with a typo.
    first_near_repeat: tuple[str, str] | None
    conflicts: list[tuple[str, str]]  # Rows that differ only in their label.
    models: list[str]
    advice: str = ""
    next_command: str = ""
    later_commands: tuple[str, ...] = ()

    def summary(self) -> str:
        """Return what `knowwhen check` prints."""
        fields = (
            name if name == source else f"{name} from {source}"
            for name, source in self.fields.items()
        )
        others = self.other_columns[:MOST_COLUMNS_NAMED]
        if others != self.other_columns:
            others.append("…")
        signals = (
            f"{name} in {rows:,}{'' if name in self.usable_signals else ' (not usable)'}"
            for name, rows in self.signals.items()
        )
        lines = {
            "Fields": ", ".join(fields),
            "Other columns": ", ".join(others),
            "Labels": self._labels(),
            "Signals": ", ".join(signals) or "None, so a calibrator would go by the text alone",
            "Empty answers": f"{self.empty_answers:,}" if self.empty_answers else "",
            "Repeats": self._repeats(),
            "Conflicts": self._conflicts(),
            "Bad rows": f"{self.bad_rows:,}, such as" if self.bad_rows else "",
        }
        rows = [(title.ljust(TITLE_WIDTH), text) for title, text in lines.items() if text]
        indent = " " * (TITLE_WIDTH + 4)
        problems = (wrap(indent + problem, indent + "  ") for problem in self.problems)
        table = "\n".join([format_table(rows, wrap_last=True), *problems])
        title = f"{self.file} has {count(self.rows, 'record')}."
        commands = "\n".join(f"  {line}" for line in (self.next_command, *self.later_commands))
        return "\n\n".join([title, table, wrap(self.advice), commands])

    def _labels(self) -> str:
        labelled, parts = self.right + self.wrong, []
        if labelled:
            parts.append(
                f"{self.right:,} right ({self.right / labelled:.0%}), {self.wrong:,} wrong"
            )
        if self.with_references:
            parts.append(f"{self.with_references:,} with references to grade by")
        if missing := self.rows - labelled - self.with_references:
            parts.append(f"{missing:,} with neither a label nor references")
        return ", ".join(parts)

    def _repeats(self) -> str:
        parts = []
        if self.repeated_questions:
            parts.append(f"{count(self.repeated_questions, 'row')} with an earlier row's question")
        if self.first_near_repeat:
            parts.append(
                f"{count(self.near_repeats, 'near repeat')}, as in "
                f"{self._both(*self.first_near_repeat)}. These differ by a greeting, a ticket "
                "number, a signature or a typo, and count as one question"
            )
        return ", and ".join(parts) or "No question is asked twice"

    def _conflicts(self) -> str:
        if not self.conflicts:
            return "No answer is marked both right and wrong"
        marked = f"{count(len(self.conflicts), 'answer')} marked both right and wrong"
        return f"{marked}, as in {self._both(*self.conflicts[0])}"

    def _both(self, first: str, second: str) -> str:
        return f"{first} and {second.removeprefix(f'{self.file}, ')}"

"""What a pass of grading did to the labels."""

from dataclasses import dataclass

from knowwhen.errors import count


@dataclass
class Counts:
    grader: str
    regrade: bool
    graded: int = 0
    kept: int = 0
    changed: int = 0
    right: int = 0

    def add(self, label: bool | None, verdict: bool | None) -> None:
        """Count a row by the label that it had, and by the grader's verdict if there is one."""
        self.graded += verdict is not None
        self.kept += verdict is None and label is not None
        self.changed += verdict is not None and label is (not verdict)
        self.right += bool(label if verdict is None else verdict)

    def summary(self) -> str:
        parts = [f"Graded {count(self.graded, 'answer')} with the {self.grader} grader."]
        if self.changed:
            parts.append(f"That changed {count(self.changed, 'label')}.")
        if self.kept:
            remedy = "" if self.regrade else "; --regrade replaces them"
            parts.append(f"Kept {count(self.kept, 'existing label')}{remedy}.")
        if labelled := self.graded + self.kept:
            parts.append(f"{self.right / labelled:.1%} of the answers are right.")
        return " ".join(parts)

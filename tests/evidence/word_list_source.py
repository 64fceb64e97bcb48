"""A source of evidence from outside the package, with a setting and a stored file of its own."""

from pathlib import Path
from types import MappingProxyType

from knowwhen.evidence.cues import FAIR, CueSet, Topic
from knowwhen.evidence.source import EvidenceSource, Measured, SavedSource


class WordListSource(EvidenceSource):
    """Looks each answer up in a list: the one that is given, or else `default_path`."""

    name = "word_list"
    cue_sets = MappingProxyType(
        {"listed": CueSet(Topic("the word list", direct=True), directions={"found": FAIR})}
    )
    default_path = None

    def __init__(self, text):
        self.text = text

    @classmethod
    def set_up(cls, settings, training):
        path = settings.options.get("word_list", cls.default_path)
        return cls(settings.open_once(Path.read_text, path)) if path else None

    def measure(self, rows):
        listed = set(self.text.splitlines())
        return Measured([{"listed": {"found": parsed.answer in listed}} for parsed in rows])

    def save(self):
        return SavedSource(files={"words.txt": self.text.encode()})

    @classmethod
    def load(cls, saved, encoder):
        return cls(saved.files["words.txt"].decode())

"""The evidence from outside the log that a fit was asked to use: documents and a second reader."""

from dataclasses import dataclass

from knowwhen.calibrator.second_reader import SecondReader
from knowwhen.fitting.documents import Indexed
from knowwhen.fitting.second_reading import start_reader
from knowwhen.records.sources import Source
from knowwhen.storage.files import StrPath


@dataclass(frozen=True, slots=True)
class Outside:
    """The arguments of `fit` that name them."""

    documents: Source | None
    index: StrPath | None
    reader: StrPath | None
    reader_url: str | None

    def open(self) -> tuple[Indexed | None, SecondReader | None]:
        """Index the documents and load the reader. That is slow, so the log is checked first."""
        return Indexed.of(self.documents, self.index), start_reader(self.reader, self.reader_url)

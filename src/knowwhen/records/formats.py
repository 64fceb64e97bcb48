"""What a file's name says about its format."""

from pathlib import Path

DELIMITERS = {".csv": ",", ".tsv": "\t"}
NATIVE = ".jsonl"
SUPPORTED = "JSON Lines (.jsonl), JSON (.json), CSV (.csv) or TSV (.tsv)"
UNSUPPORTED = frozenset({".xlsx", ".xls", ".ods", ".parquet", ".arrow", ".zip", ".html"})


def is_gzipped(path: Path) -> bool:
    return path.suffix.lower() == ".gz"


def suffix_of(path: Path) -> str:
    return (path.with_suffix("") if is_gzipped(path) else path).suffix.lower()


def format_of(path: Path) -> str:
    """Return the extension that decides the format. An unknown one means JSON Lines."""
    suffix = suffix_of(path)
    return suffix if suffix in {".json", *DELIMITERS, *UNSUPPORTED} else NATIVE

"""What a file's name says about its format."""

from pathlib import Path

DELIMITERS = {".csv": ",", ".tsv": "\t"}
NATIVE, JSON, EXCEL, PARQUET = ".jsonl", ".json", ".xlsx", ".parquet"
LINES = (NATIVE, ".ndjson")
BINARY = frozenset({EXCEL, ".xlsm", ".xls", ".ods", PARQUET, ".arrow", ".feather", ".eval"})
READABLE = frozenset({*LINES, JSON, *DELIMITERS, *BINARY})
WRITABLE = "JSON Lines (.jsonl), .json, .csv, .tsv, .parquet or .xlsx"


def is_gzipped(path: Path) -> bool:
    return path.suffix.lower() == ".gz"


def suffix_of(path: Path) -> str:
    """Return the extension in lower case, looking past any .gz."""
    return (path.with_suffix("") if is_gzipped(path) else path).suffix.lower()

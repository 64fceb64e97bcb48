from knowwhen.cli.options import RecordsFiles, RecordsOutput
from knowwhen.cli.output import say_beside


def convert(files: RecordsFiles, output: RecordsOutput) -> None:
    """Turn any readable file, or another tool's log, into clean records.

    Example: `knowwhen convert answers.xlsx --map answer=Reply -o answers.jsonl`
    """
    from knowwhen.records import converting

    say_beside([output], converting.convert(files, output))

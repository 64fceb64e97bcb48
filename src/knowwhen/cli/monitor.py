import json
import sys

from knowwhen.cli.options import AsJson, CalibratorFolder, MovedEncoder, RecordsFile
from knowwhen.cli.output import say


def monitor(
    folder: CalibratorFolder,
    file: RecordsFile,
    as_json: AsJson = False,
    encoder: MovedEncoder = None,
) -> None:
    """See whether traffic, oldest row first, has drifted. An alarm exits with 1.

    Example: `knowwhen monitor calibrator served.jsonl`
    """
    from knowwhen.calibrator.calibrator import load
    from knowwhen.monitoring import monitor as monitoring

    drift = monitoring.monitor(load(folder, encoder=encoder), file)
    say(json.dumps(drift.to_dict(), indent=1) if as_json else drift.summary())
    if drift.alarms:
        sys.exit(1)

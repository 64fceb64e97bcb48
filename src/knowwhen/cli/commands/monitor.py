"""`knowwhen monitor`."""

import sys

from knowwhen.cli.flags.common import CalibratorFolder, JsonFlag, MovedEncoderFlag, RecordsFile
from knowwhen.cli.output import say, text_of


def monitor(
    folder: CalibratorFolder,
    file: RecordsFile,
    as_json: JsonFlag = False,
    encoder: MovedEncoderFlag = None,
) -> None:
    """See whether traffic, oldest row first, has drifted. An alarm exits with 1.

    Example: `knowwhen monitor calibrator served.jsonl`
    """
    from knowwhen.calibrator.calibrator import load
    from knowwhen.monitoring import monitor as monitoring

    drift = monitoring.monitor(load(folder, encoder=encoder), file)
    say(text_of(drift, as_json))
    if drift.alarms:
        sys.exit(1)

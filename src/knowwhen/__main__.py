"""The entry point of `knowwhen` and of `python -m knowwhen`."""

import gc
import signal

# Imports and cues make many small objects, and few cycles. The default is 700.
OBJECTS_BETWEEN_COLLECTIONS = 20_000


def main() -> None:
    # Until the command takes over, Ctrl-C has nothing to clear up, and needs no traceback.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    gc.set_threshold(OBJECTS_BETWEEN_COLLECTIONS)
    from knowwhen.cli import application

    application.main()


if __name__ == "__main__":
    main()

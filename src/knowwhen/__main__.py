"""The entry point of `knowwhen` and of `python -m knowwhen`."""

import signal


def main() -> None:
    # Until the command takes over, Ctrl-C has nothing to clear up, and needs no traceback.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    from knowwhen.cli import application

    application.main()


if __name__ == "__main__":
    main()

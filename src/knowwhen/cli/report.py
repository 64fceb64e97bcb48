from knowwhen.cli.commands.report import TASK_HELP  # noqa  # FORWARD

from knowwhen.cli.commands.report import TASK_HELP as TASK_HELP  # FORWARD

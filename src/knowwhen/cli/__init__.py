"""The `knowwhen` command: parse, call the library, print.

A subcommand imports the library only when it runs, so that `--help` is instant.
"""

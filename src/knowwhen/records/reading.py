from knowwhen.records.formats.text import read_lines as read_lines  # FORWARD

"""Words, numbers, names and dates, as graders and calibrators both read them.

What these functions compute must not change. The cues of stored calibrators call them, and a cue
that measured something else would shift those calibrators' confidences with no error. To read
text in a better way, add a function beside the old one, and use it under a new cue's name.
"""

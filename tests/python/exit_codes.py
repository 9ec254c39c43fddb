"""The command's exit codes: one for each kind of error."""

INPUT = 1
USAGE = 2
UNSUPPORTED = 3
INVALID_MODEL = 4
DEVICE = 5
OTHER = 6

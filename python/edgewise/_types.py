"""Argument types that several functions share."""

import os
from collections.abc import Mapping, Sequence

StrPath = str | os.PathLike[str]
Shapes = Mapping[str, Sequence[int]]

"""Argument types that several functions share."""

import os
from collections.abc import Mapping, Sequence
from typing import Literal

StrPath = str | os.PathLike[str]
Shapes = Mapping[str, Sequence[int]]
Layouts = Mapping[str, Literal["nchw", "nhwc"]]

"""What the tests of profiles, reports and comparisons share."""

import json
import unicodedata

import numpy as np

from models import Graph
from oracle import noise, weights

SHAPE = (1, 16, 12, 10)

#: Node names that a page, a spreadsheet or a terminal might act on.
AWKWARD_NAMES = (
    '</script><img src=x onerror="document.title=1"><!--<script>',
    '=SUM(1,2)&"quoted"\nsecond line',
    "\x1b[2J\x9b31m\u202e" + "卷积层" * 40,
)


def network(path, shape=SHAPE, names=("first", "second", "third"), seed=0, input_name="x"):
    """Writes three convolutions, and returns `path`."""
    g, y = Graph(**{input_name: shape}), input_name
    for i, name in enumerate(names):
        y = g("Relu", g("Conv", y, weights([seed, i], 16, 16, 3, 3), pads=[1] * 4, name=name))
    return g.save(path, y)


def take_profile(cli, model, folder, *flags, shape=SHAPE, seed=0):
    """Profiles `model` on noise into `folder`, and returns that."""
    folder.mkdir()
    np.save(folder / "x.npy", noise(seed, *shape))
    cli("run", model, "--input", folder / "x.npy", "--output-dir", folder, "--profile", *flags)
    return folder


def read_profile(folder):
    return json.loads((folder / "profile.json").read_text())


def assert_fits_a_terminal(text):
    for line in text.split("\n"):
        assert sum(1 + (unicodedata.east_asian_width(c) in "WF") for c in line) <= 100, line
        assert not [c for c in line if unicodedata.category(c) in ("Cc", "Cf")], line


def was_compiled(session):
    """Whether a session that profiles, and has run, needed the compiler."""
    return "plan" in [phase["name"] for phase in session.profile()["load"]]

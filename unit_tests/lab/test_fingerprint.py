"""An edit to anything that a model is built from changes its key. An edit to anything else doesn't."""

import importlib
import sys

import pytest
import torch

from faithfulness_tests.lab.fingerprint import fingerprint

FILES = {
    "kit/__init__.py": "from kit.net import Net\nfrom kit.other import Other",
    "kit/constants.py": "POWER = 2",
    "kit/helpers.py": "import functools\n@functools.cache\ndef offset(): return 0.25",
    "kit/late.py": "def squash(x): return x / 3",
    "kit/base.py": "from torch import nn\nclass Base(nn.Module):\n    def act(self, x): return x.relu()",
    "kit/plugin.py": "from torch import nn\nclass Block(nn.Module):\n    def forward(self, x): return x + 7",
    "kit/other.py": "from torch import nn\nclass Other(nn.Module):\n    size = 11",
    "kit/net.py": """
import importlib, logging, pathlib, torch
from kit import helpers
from kit.base import Base
from kit.constants import POWER
log = logging.getLogger(__name__)
class Net(Base):
    def __init__(self, width):
        super().__init__()
        self.linear = torch.nn.Linear(width, 1)
        self.gain = float((pathlib.Path(__file__).parent / "gain.txt").read_text())
        self.block = importlib.import_module("kit.plugin").Block()
    @torch.no_grad()
    def forward(self, x):
        from .late import squash
        log.debug("forward")
        return [squash(self.act(row)) ** POWER + helpers.offset() for row in x]
""",
    "kit/gain.txt": "1.5",
    "settings.py": "import kit\nWIDTH = 4\nTHRESHOLD = 0.05\nbuild = lambda: kit.Net(WIDTH)\nb = lambda: kit.Other()",
}


@pytest.mark.parametrize(
    ("file", "old", "new", "changes"),
    [
        ("kit/net.py", "** POWER", "* POWER", True),
        ("kit/net.py", "import importlib", "# a comment\nimport importlib", True),
        ("kit/constants.py", "2", "3", True),
        ("kit/helpers.py", "0.25", "0.5", True),
        ("kit/late.py", "3", "4", True),
        ("kit/base.py", "relu", "tanh", True),
        ("kit/plugin.py", "7", "8", True),
        ("kit/gain.txt", "1.5", "2.5", True),
        ("settings.py", "WIDTH = 4", "WIDTH = 5", True),
        ("settings.py", "THRESHOLD = 0.05", "\n\nTHRESHOLD = 0.1", False),
        ("settings.py", "kit.Other()", "kit.Other().eval()", False),
        ("kit/other.py", "11", "12", False),
    ],
)
def test_an_edit(tmp_path, monkeypatch, file, old, new, changes):
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def key(folder, files):
        for name, text in files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(text)
        monkeypatch.syspath_prepend(folder)
        try:
            settings = importlib.import_module("settings")
            torch.manual_seed(0)
            return fingerprint(settings.build, settings.build(), settings_files=[settings.__file__])
        finally:
            for name in [name for name in sys.modules if name.partition(".")[0] in ("kit", "settings")]:
                del sys.modules[name]

    # In two folders, as in two CI jobs that share a cached store.
    assert (key(tmp_path / "a", FILES) != key(tmp_path / "b", FILES | {file: FILES[file].replace(old, new)})) == changes


def test_hooks_and_odd_tensors_give_a_steady_key():
    def key():
        torch.manual_seed(0)
        layer = torch.nn.utils.spectral_norm(torch.nn.Linear(2, 2))
        return fingerprint(layer, torch.nn.LazyLinear(2), torch.empty(0), torch.tensor(True), torch.ones(2).bfloat16())

    assert key() == key()

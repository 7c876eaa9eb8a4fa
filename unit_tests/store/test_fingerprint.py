"""An edit to anything that a model is built from changes its key. An edit to anything else doesn't."""

import base64
import collections
import hashlib
import importlib
import random
import subprocess
import sys
import threading
from functools import partial

import numpy as np
import pytest
import torch
from torch import nn

from faithfulness_tests.problems import BadInput
from faithfulness_tests.store import packages
from faithfulness_tests.store.fingerprint import Fingerprinter
from faithfulness_tests.store.recipes import describe_key, describe_model, key_of

FILES = {
    "kit/__init__.py": "from kit.net import Net\nfrom kit.other import Other",
    "kit/constants.py": "POWER = 2",
    "kit/helpers.py": "import functools\n@functools.cache\ndef offset(): return 0.25",
    "kit/late.py": "from kit.later import N\ndef squash(x): return x / 3 + N",
    "kit/later.py": "N = 0",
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
        ("kit/later.py", "0", "1", True),
        ("kit/base.py", "relu", "tanh", True),
        ("kit/plugin.py", "7", "8", True),
        ("kit/gain.txt", "1.5", "2.5", True),
        ("settings.py", "WIDTH = 4", "WIDTH = 5", True),
        ("settings.py", "THRESHOLD = 0.05", "\n\nTHRESHOLD = 0.1", False),
        ("settings.py", "kit.Other()", "kit.Other().eval()", False),
        ("kit/other.py", "11", "12", False),
    ],
)
def test_an_edit(key_in, file, old, new, changes):
    # In two folders, as in two CI jobs that share a cached store.
    assert (key_in("a", FILES) != key_in("b", FILES | {file: FILES[file].replace(old, new)})) == changes


@pytest.fixture
def key_in(tmp_path, monkeypatch):
    """The key of `settings.build`. Each name in `installed` is a package that pip has put there, as version 1.0."""
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def key(name, files, installed=(), editable=()):
        folder = tmp_path / name
        for package in (*installed, *editable):
            listed = {n: text for n, text in files.items() if n.startswith(f"{package}/") and package in installed}
            files = files | {f"{package}-1.0.dist-info/RECORD": record(listed | {"../bin/script": str(folder)})}
        for file, text in files.items():
            (folder / file).parent.mkdir(parents=True, exist_ok=True)
            (folder / file).write_text(text)
        monkeypatch.syspath_prepend(folder)
        try:
            settings = importlib.import_module("settings")
            found = describe_model(settings.build, Fingerprinter([settings.__file__]))
            assert "kit.late" not in sys.modules
            return key_of(found.recipe)
        finally:
            for module in [name for name in sys.modules if name.partition(".")[0] in ("kit", "parts", "settings")]:
                del sys.modules[module]
            sys.path.remove(str(folder))

    return key


def record(files):
    digests = {name: base64.urlsafe_b64encode(hashlib.sha256(text.encode()).digest()) for name, text in files.items()}
    return "".join(f"{name},sha256={digest.decode()},1\n" for name, digest in digests.items())


@pytest.mark.parametrize("how", ["installed", "editable"])
@pytest.mark.parametrize("file", ["kit/helpers.py", "kit/later.py", "parts/more.py"])
def test_the_users_own_package_under_an_unchanged_version(key_in, how, file):
    files = FILES | {"parts/__init__.py": "from parts.more import N", "parts/more.py": "N = 0"}
    files["kit/late.py"] += "\nimport parts"
    first, reinstalled = (key_in(name, files, **{how: ["kit", "parts"]}) for name in "ab")
    assert first == reinstalled != key_in("c", files | {file: files[file].replace("0", "1")}, **{how: ["kit", "parts"]})


def test_the_arguments_of_an_installed_closure_count(key_in):
    files = FILES | {"kit/constants.py": "POWER = 2\ndef scaled(by): return lambda x: x * by"}
    settings = "import kit\nscale = kit.constants.scaled({})\nbuild = lambda: scale and kit.Net(4)"
    assert len({key_in(f"by{by}", files | {"settings.py": settings.format(by)}, ["kit"]) for by in (2, 3)}) == 2


class Holder(nn.Module):
    def __init__(self, make, value):
        super().__init__()
        self.held = make(value)


class Options(dict):
    pass


class Slotted:
    __slots__ = ("__hidden",)

    def __init__(self, value):
        self.__hidden = value


def with_attribute(value):
    options = Options(same=1)
    options.gain = value
    return options


def scripted_weights(value):
    layer = nn.Linear(1, 1)
    nn.init.constant_(layer.weight, value)
    return torch.jit.script(nn.Sequential(layer))


def parametrised(value):
    layer = type("Layer", (nn.Linear,), {"gain": value, "__module__": __name__})(2, 2)
    return nn.utils.parametrizations.weight_norm(layer)


def described(make, value):
    return describe_model(partial(Holder, make, value), Fingerprinter())


STATES = {
    "dict subclass": with_attribute,
    "slots": Slotted,
    "default": lambda value: collections.defaultdict(partial(int, value)),
    "random.Random": random.Random,
    "bound draw": lambda value: random.Random(value).random,
    "numpy generator": np.random.default_rng,
    "torch generator": lambda value: torch.Generator().manual_seed(value),
    "scripted weights": scripted_weights,
    "scripted constant": lambda value: torch.jit.script(nn.LeakyReLU(value / 10)),
    "traced tensor": lambda value: torch.jit.trace(lambda x, by=torch.full([9], value): x * by, torch.ones(1)),  # noqa: B008
    "compiled": lambda value: torch.compile(nn.Dropout(value / 10)),
    "fx": lambda value: torch.fx.symbolic_trace(lambda x: x * value),
    "parametrised": parametrised,
    "beside a lock": lambda value: (threading.Lock(), sys.stderr, value),
}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", STATES)
def test_state_outside_plain_attributes_counts(name):
    first, same, other = (described(STATES[name], value) for value in (1, 1, 2))
    assert (first.recipe == same.recipe != other.recipe, first.unreadable) == (True, [])


def test_a_method_patched_into_a_framework_counts(monkeypatch):
    before = described(nn.Dropout, 0.1).recipe
    monkeypatch.setattr(nn.Dropout, "forward", lambda self, x: 2 * x)
    assert described(nn.Dropout, 0.1).recipe != before


def test_state_that_cannot_be_read_is_named():
    assert described(lambda value: (value for _ in range(3)), 1).unreadable == ["a generator in `held`"]


@pytest.mark.parametrize(("version", "changes"), [("2.50.7+cpu", False), ("2.51.0", True)])
def test_torch_counts_by_its_minor_version(monkeypatch, version, changes):
    def key(installed):
        monkeypatch.setattr("importlib.metadata.version", lambda name: installed)
        packages.framework_version.cache_clear()
        packages._owner.cache_clear()
        return described(nn.Dropout, 0.1).recipe

    try:
        assert (key("2.50.0") != key(version)) == changes
    finally:
        packages.framework_version.cache_clear()
        packages._owner.cache_clear()


def test_a_path_in_the_users_key_stands_for_its_contents(tmp_path):
    def key(folder, text):
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "table.txt").write_text(text)
        return describe_key({"tables": [tmp_path / folder], "version": 2}, Fingerprinter())

    assert key("a", "1") == key("b", "1") != key("c", "2")
    with pytest.raises(BadInput, match="does not exist"):
        describe_key(tmp_path / "absent", Fingerprinter())


def test_hooks_and_odd_tensors_give_a_steady_key():
    def key():
        torch.manual_seed(0)
        layer = torch.nn.utils.spectral_norm(torch.nn.Linear(2, 2))
        odd = torch.empty(0), torch.tensor(True), torch.ones(2).bfloat16(), torch.ones(2, device="meta")
        return Fingerprinter()(layer, torch.nn.LazyLinear(2), *odd)

    assert (key() == key(), key().unreadable) == (True, [])


PUBLISHED = """
import sys, timm, torchvision, transformers
from faithfulness_tests.store.fingerprint import Fingerprinter
from faithfulness_tests.store.recipes import describe_model, key_of
tiny = dict(hidden_size=8, num_hidden_layers=1, num_attention_heads=2, intermediate_size=8, vocab_size=9)
for build in (
    lambda: timm.create_model("resnet10t", features_only=True),
    lambda: torchvision.models.mobilenet_v3_small(),
    lambda: transformers.BertModel(transformers.BertConfig(**tiny)),
    lambda: transformers.LlamaForCausalLM(transformers.LlamaConfig(**tiny)),
):
    build()
    before = set(sys.modules)
    found = describe_model(build, Fingerprinter())
    assert not found.unreadable and set(sys.modules) == before, (found, set(sys.modules) - before)
    print(key_of(found.recipe))
"""


@pytest.mark.slow
def test_published_models_get_one_key_in_every_process_and_import_nothing_more():
    runs = [subprocess.Popen([sys.executable, "-c", PUBLISHED], stdout=subprocess.PIPE, text=True) for _ in range(2)]
    first, second = (run.communicate()[0].split() for run in runs)
    assert (len(set(first)), first) == (4, second)


def test_a_file_added_to_the_built_in_models_is_the_users(tmp_path):
    assert packages.owner_of("tcc_models.mine", str(tmp_path / "tcc_models" / "mine.py")).kind == "user"

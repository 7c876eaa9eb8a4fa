"""The store with large models: the memory to train and store 100M parameters, and the time to key published ones."""

import os
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

from benchmarks.timing import show

MODEL = """
from torch import nn

class Large(nn.Module):
    def __init__(self):
        super().__init__()
        wide = [nn.Linear(2048, 2048) for _ in range(24)]
        self.layers = nn.Sequential(nn.Linear(48, 2048), *wide, nn.Linear(2048, 16))
        self.site = nn.Sigmoid()

    def forward(self, frames):
        mask = self.site(self.layers(frames.flatten(2)).unflatten(2, (1, 4, 4)))
        return (mask * frames).sum((1, 3, 4))
"""
STUDY = """
from model import Large
from faithfulness_tests import Study, Variant
large = Variant("large", Large, {"spatial": "site"})
study = Study(variants=[large], data="data.npz", frame_size=4, epochs=2, learning_rate=1e-5)
"""
PLAIN = """
import torch
from model import Large
torch.set_num_threads(1)
model = Large()
optimizer = torch.optim.Adam(model.parameters(), 1e-5)
for _ in range(4):
    loss = model(torch.rand(16, 2, 3, 4, 4)).square().mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
torch.save(model.state_dict(), "plain.pt")
"""


def peak_memory(folder: Path, *arguments: str) -> float:
    """In GB, by the kernel's own count, which misses no short peak."""
    process = subprocess.Popen([sys.executable, *arguments], cwd=folder, stdout=subprocess.DEVNULL)
    return os.wait4(process.pid, 0)[2].ru_maxrss * 1024 / 1e9


def memory_rows() -> list[tuple[str, float, float]]:
    import numpy as np

    rng = np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        np.savez(folder / "data.npz", frames=rng.random((40, 2, 4, 4, 3)), illuminants=rng.random((40, 3)))
        for name, text in {"model": MODEL, "study": STUDY, "plain": PLAIN}.items():
            (folder / f"{name}.py").write_text(text)
        plain = peak_memory(folder, "plain.py")
        tests = ("--pyargs", "faithfulness_tests", "--faithfulness-study=study:study", "-k", "wp1 and fold0")
        ours = peak_memory(folder, "-m", "pytest", *tests)
        if not list(folder.glob(".faithfulness/v2/*.model")):
            raise SystemExit("The large model was not stored.")
    print(f"a plain loop takes {plain:.2f} GB, and the suite {ours:.2f} GB")
    return [("peak memory with 100M parameters / a plain loop's", ours / plain, 1.2)]


def key_rows() -> list[tuple[str, float, float]]:
    import timm
    import torchvision
    import transformers

    from faithfulness_tests.store.fingerprint import Fingerprinter
    from faithfulness_tests.store.recipes import describe_model

    builds = {
        "timm's ViT-B": partial(timm.create_model, "vit_base_patch16_224"),
        "torchvision's ResNet-152": torchvision.models.resnet152,
        "BERT-base": lambda: transformers.BertModel(transformers.BertConfig()),
    }
    rows = []
    for name, build in builds.items():
        began, model = time.perf_counter(), build()
        built = time.perf_counter()
        describe_model(lambda model=model: model, Fingerprinter())
        keyed = time.perf_counter() - built
        rows.append((f"key of {name}, seconds ({keyed / (built - began):.2f} times building it)", keyed, 1.0))
    return rows


if __name__ == "__main__":
    sys.exit(show(memory_rows() + key_rows()))

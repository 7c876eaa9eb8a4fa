"""One paper-scale training step, tuned beside plain: 7 frames of 512×512, batch 1, RMSprop."""

import argparse
import statistics
import sys
import time
from collections.abc import Callable
from functools import partial

import torch

from benchmarks.plain import plain_forward
from faithfulness_tests import ColourConstancy
from faithfulness_tests.data.devices import has_bfloat16
from tcc_models import build

TARGETS = {"float32": 1.5, "bfloat16": 3.0}
STEPS_IN_STUDY = 100 * 500 * 450  # models, epochs and training sequences


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--compile", action="store_true", help="also time torch.compile (with CUDA graphs on a GPU)")
    options = parser.parse_args()
    device, missed = torch.device(options.device), False
    print(f"{device}, {torch.get_num_threads()} threads, bfloat16 {'present' if has_bfloat16(device) else 'absent'}")
    for name in ("A-ST", "C-ST"):
        network = build(name, "paper", encoder_weights="random").to(device)
        paths = {"plain": partial(plain_forward, network), "float32": network}
        paths |= {"bfloat16": network} if has_bfloat16(device) else {}
        if options.compile:
            paths["compiled"] = torch.compile(network, mode="reduce-overhead" if device.type == "cuda" else None)
        step = partial(_step, torch.optim.RMSprop(network.parameters(), 3e-5), device)
        # Interleaved, so that a busy moment slows every path alike. The first round warms up.
        rounds = [
            {path: step(run, path == "bfloat16") for path, run in paths.items()} for _ in range(options.rounds + 1)
        ]
        seconds = {path: statistics.median(times[path] for times in rounds[1:]) for path in paths}
        for path, taken in seconds.items():
            ratio = seconds["plain"] / taken
            missed |= ratio < TARGETS.get(path, 0)
            hours = taken * STEPS_IN_STUDY / 3600
            print(f"{name} {path}: {taken:.3f} s a step, {ratio:.2f} times plain, {hours:,.0f} h for a study of them")
        if device.type == "cuda":
            print(f"{name}: peak GPU memory {torch.cuda.max_memory_allocated(device) / 2**30:.2f} GiB")
            torch.cuda.reset_peak_memory_stats(device)
    return int(missed)


def _step(optimizer: torch.optim.Optimizer, device: torch.device, forward: Callable, bfloat16: bool) -> float:
    frames, light = torch.rand(1, 7, 3, 512, 512, device=device), torch.rand(1, 3, device=device)
    light.cpu()  # waits for the device
    began = time.perf_counter()
    with torch.autocast(device.type, torch.bfloat16, enabled=bfloat16):
        loss = ColourConstancy.target.distance(forward(frames), light).mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    loss.item()
    return time.perf_counter() - began


if __name__ == "__main__":
    sys.exit(main())

"""A ranking's time on a GPU, beside that of its passes in full batches. The weights are random, so nothing is fetched.

The time runs from the first pass to the last, which leaves out the start and the report's page.
"""

import argparse
import json
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
import timm
import torch
import transformers
from tokenizers import Tokenizer, models, pre_tokenizers, trainers

from benchmarks.timing import fastest, show
from faithfulness_tests import ImageClassification, QuestionAnswering, Study, Variant, run
from faithfulness_tests.data.devices import room_on
from faithfulness_tests.data.inputs import PADDING, largest
from faithfulness_tests.engine.answered import Answered
from faithfulness_tests.engine.engine import Engine

EXPLAINERS = {
    "resnet50": ["grad-cam", "gradients", "integrated-gradients", "occlusion"],
    "vit_base_patch16_224": ["attention", "gradient-rollout", "gradients", "occlusion"],
    "llama": ["gradients", "occlusion"],
}
BILLION = {"hidden_size": 2048, "intermediate_size": 8192, "num_hidden_layers": 16, "num_attention_heads": 32}
TINY = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 2, "num_attention_heads": 8}
PROMPT = 200  # tokens, in a full batch
PHOTOS_ON_A_CPU = 6  # in a batch
KEPT_FOR_BACKWARD = 4  # a batch with gradients is so many times smaller
Kind = tuple[bool, bool]  # of a pass: whether it has gradients, and whether it runs in bfloat16


def study_of(name: str, data: Path, is_tiny: bool) -> Study:
    torch.manual_seed(0)
    if name == "llama":
        return _of_questions(data / "questions/xquad.jsonl", is_tiny)
    model = timm.create_model({"resnet50": "test_resnet"}.get(name, "test_vit") if is_tiny else name)
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
    variant = Variant(name, model, explainers=EXPLAINERS[name], pretrained=True)
    task = ImageClassification(transform)
    return Study(task=task, data=data / "photos/images", variants=[variant], samples=2 if is_tiny else 200)


def _of_questions(file: Path, is_tiny: bool) -> Study:
    rows = list(map(json.loads, file.read_text("utf-8").splitlines()))
    words = Tokenizer(models.WordLevel(unk_token="<unk>"))
    words.pre_tokenizer = pre_tokenizers.Whitespace()
    words.train_from_iterator([row["context"] for row in rows], trainers.WordLevelTrainer(special_tokens=["<unk>"]))
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=words, unk_token="<unk>")
    config = transformers.LlamaConfig(vocab_size=len(tokenizer), num_key_value_heads=8, **TINY if is_tiny else BILLION)
    variant = Variant("llama", transformers.LlamaForCausalLM(config), explainers=EXPLAINERS["llama"], pretrained=True)
    data = [{"context": row["context"], "question": row["question"], "response": "in the end"} for row in rows]
    return Study(task=QuestionAnswering(tokenizer), data=data, variants=[variant], samples=2 if is_tiny else 100)


def every_answer_counts(_: Answered, indices: np.ndarray, outputs: torch.Tensor) -> dict[str, Any]:
    """A random model draws on no context, so all of its answers would be left out."""
    return {"why_left_out": np.full(len(indices), "")}


def timed_ranking(study: Study, device: str, folder: Path) -> tuple[float, Counter[Kind], torch.Tensor]:
    """Return the seconds, the input's values that ran in each kind of pass, and one batch's main input."""
    values: Counter[Kind] = Counter()
    moments: list[float] = []
    latest: list[torch.Tensor] = []
    forward = Engine.forward

    def counted(engine: Engine, inputs: Any) -> torch.Tensor:
        latest[:] = [largest(inputs).detach()]
        is_text = not latest[0].is_floating_point()
        count = int(inputs[PADDING].sum()) if is_text else latest[0].numel()  # padding is no part of the bare work
        values[torch.is_grad_enabled(), torch.is_autocast_enabled(latest[0].device.type)] += count
        moments.append(time.perf_counter())
        return forward(engine, inputs)

    with patch.object(Engine, "forward", counted), patch.object(Answered, "observations", every_answer_counts):
        options = {"store": folder / "store", "report": folder / "report", "no_page": True}
        results = run(study, criterion="deletion", device=device, **options)
    if len(results.ranking) < len(study.explanations):
        raise SystemExit(f"Not every explainer was ranked:\n{results}")
    return moments[-1] - moments[0], values, latest[0]


def seconds_per_value(model: Any, like: torch.Tensor, kind: Kind) -> float:
    has_gradients, is_rounded = kind
    room = room_on(like.device, PHOTOS_ON_A_CPU)
    is_text = not like.is_floating_point()
    rows = room.tokens // PROMPT if is_text else room.rows
    rows = max(rows // KEPT_FOR_BACKWARD, 1) if has_gradients else rows
    shape = (rows, PROMPT, model.config.hidden_size) if is_text else (rows, *like.shape[1:])
    inputs = torch.randn(shape, device=like.device, requires_grad=has_gradients)

    def one_pass() -> None:
        with torch.set_grad_enabled(has_gradients), torch.autocast(like.device.type, torch.bfloat16, is_rounded):
            outputs = model(inputs_embeds=inputs, logits_to_keep=3).logits if is_text else model(inputs)
        result = torch.autograd.grad(outputs.sum(), inputs)[0] if has_gradients else outputs
        result.sum().item()  # waits for the GPU

    [seconds] = fastest(one_pass, rounds=3)
    return seconds / (rows * PROMPT if is_text else inputs.numel())


def ratio(name: str, given: argparse.Namespace, folder: Path) -> tuple[str, float, float]:
    study = study_of(name, given.data, given.tiny)
    seconds, values, like = timed_ranking(study, given.device, folder / name)
    model = study.variants[0].build.to(like.device).eval().requires_grad_(False)
    bare = sum(count * seconds_per_value(model, like, kind) for kind, count in values.items())
    print(f"{name} takes {seconds:.1f} s, and its passes in full batches {bare:.1f} s.", flush=True)
    return f"a ranking on {name} / its passes in full batches", seconds / bare, 2


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder with photos/images and questions/xquad.jsonl")
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--only", nargs="+", choices=EXPLAINERS, default=list(EXPLAINERS))
    parser.add_argument("--tiny", action="store_true", help="try this script on tiny models; the ratios mean nothing")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        sys.exit(show([ratio(name, arguments, Path(scratch)) for name in arguments.only]))

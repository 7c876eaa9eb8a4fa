"""What reading a transformer's attention costs beside a plain pass, and what replaying saves when it is imposed."""

import sys
import tempfile
from pathlib import Path

import timm
import torch
import transformers

from benchmarks.timing import fastest, show
from faithfulness_tests import ImageClassification, Variant
from faithfulness_tests.engine.replay import encoder_replayed
from faithfulness_tests.experiments.trainings import trained
from unit_tests.experiments import make_experiment, result


def cases() -> dict[str, tuple[torch.nn.Module, list, str, str]]:
    """Each with its inputs, the site of all layers, and that of the last."""
    bert = transformers.BertForSequenceClassification(transformers.BertConfig())
    texts = [
        {"input_ids": row, "attention_mask": (torch.arange(64) < 60).long()} for row in torch.randint(999, (4, 64))
    ]
    return {
        "ViT-B": (
            timm.create_model("vit_base_patch16_224"),
            list(torch.rand(2, 3, 224, 224)),
            "*.attn",
            "blocks.11.attn",
        ),
        "BERT-base": (bert, texts, "*.attention.self", "bert.encoder.layer.11.attention.self"),
    }


def rows_of(name: str, network: torch.nn.Module, inputs: list, every: str, last: str, folder: Path) -> list:
    sites = {"every": every, "last": last}
    variants = [
        Variant(each, network, {"attention": f"{site}:attention"}, pretrained=True) for each, site in sites.items()
    ]
    experiment = make_experiment(folder, task=ImageClassification(), data=[(x, 0) for x in inputs], variants=variants)
    of_every, of_last = (result(experiment, trained, each) for each in sites)
    batch = next(of_last.batches())
    with torch.no_grad():
        plain, read = fastest(lambda: of_every.engine.forward(batch.inputs), lambda: of_every.predict(batch.inputs))
        with encoder_replayed(of_last.engine, batch.inputs, batch.masks, batch.outputs):
            (imposed,) = fastest(lambda: of_last.predict(batch.inputs, batch.masks))
    return [
        (f"{name}: reading all 12 layers' attention / a plain pass", read / plain, 1.3),
        (f"{name}: imposing the last layer's / a plain pass", imposed / plain, 0.2),
    ]


if __name__ == "__main__":
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as scratch:
        sys.exit(show([row for name, case in cases().items() for row in rows_of(name, *case, Path(scratch))]))

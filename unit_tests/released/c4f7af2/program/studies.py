"""Studies as a user of c4f7af2 wrote them."""

from dataclasses import replace

import parts

from faithfulness_tests import QUICK, ImageClassification, Study, Task, TextClassification, Variant

small = Study(
    task=ImageClassification(classes=["red", "green", "blue"]),
    data=parts.images(),
    variants=[
        Variant("gated", parts.Gated, {"cells": "gate"}),
        Variant("peaks", parts.Peaks, explainers=[("exact", parts.exact), ("white", parts.white)]),
    ],
    criteria=["wp1", "deletion", "model_randomisation"],
    folds=2,
    epochs=1,
    learning_rate=0.001,
)
everything = replace(
    small,
    variants=[
        Variant("looped", parts.Gated, {"cells": "gate"}, train=parts.one_epoch, key=1),
        Variant("peaks", parts.Peaks, explainers=["gradients", "integrated-gradients"], max_batch=16),
        Variant("given", parts.Peaks(), explainers=["lime"], forward=lambda model, x: model(x), pretrained=True),
    ],
    criteria=["wp1", "placement", "deletion", "model_randomisation", "label_randomisation"],
    folds=[(range(60), range(60, 120))],
    repeats=2,
    samples=40,
    removal="blur",
    randomised_samples=10,
    deletion_margin=0.02,
    placement_margin=0.2,
)


def summed_by_the_book():
    """Its key holds the whole study that it reads a setting from."""
    return parts.Summed().to(device="cpu" if QUICK.threads else None)


bags = Study(
    task=Task(parts.distance, unit="mm", groups=[number // 2 for number in range(60)], remove=parts.zeroed),
    data=parts.bags(),
    variants=[Variant("summed", summed_by_the_book, explainers=["gradient-x-input"])],
    criteria=["deletion"],
    folds=2,
    epochs=1,
    learning_rate=0.001,
)
texts = Study(
    task=TextClassification(parts.tokenizer(), classes=["good", "bad"]),
    data=parts.texts(),
    variants=[Variant("bag", parts.Bag, explainers=["integrated-gradients"])],
    folds=2,
    epochs=1,
    learning_rate=0.001,
    removal="drop",
    randomised_samples=None,
)

"""Every name, argument and setting that ae7e843 documents. Don't edit: later releases must run it as it is."""

from dataclasses import replace
from functools import partial

from networks import Net, OverFrames, classifier, ink

import tcc_models
from faithfulness_tests import PAPER, QUICK, Digits, Study, Variant

SITES = {"spatial": "gate"}

small = Study(
    variants=[Variant("used", Net, SITES), Variant("idle", partial(Net, idle=True), SITES)],
    data="data.npz",
    frame_size=4,
    folds=2,
    epochs=2,
    criteria=["wp1", "wp2"],
)

everything = Study(
    variants=[
        Variant("positional", Net, SITES, Net, "weights.pt"),
        Variant(name="per-fold", build=Net, sites=SITES, twin=None, weights=lambda fold: f"fold{fold}.pt"),
        Variant("tuple", OverFrames, {"temporal": "pool[1]"}),
        Variant("attention", OverFrames, {"temporal": "attention"}),
        "C-S",
    ],
    name="everything",
    criteria=[
        "accuracy", "wp1", "wp2", "divergence", "lda_alignment", "lda_digits", "erasure", "deletion",
        "counterfactual", "adversarial", "model_randomisation", "label_randomisation",
    ],
    baseline=Variant("plain", partial(tcc_models.build, "B", scale="quick", twin=False, encoder_weights="random")),
    rule="paired",
    digits=Digits(
        networks=[("linear", classifier)],
        methods=["gradients", ("ink", ink)],
        pairs=[(1, 7)],
        images=None,
        labels=None,
        per_class=2,
        epochs=1,
        batch_size=500,
        learning_rate=0.01,
    ),
    accepted=None,
    data="data.npz",
    folds=2,
    seed=1,
    frame_size=8,
    frame_step=1,
    black_level=0,
    white_level=1,
    transfer="linear",
    scale="quick",
    encoder_weights="random",
    epochs=1,
    batch_size=8,
    learning_rate=0.01,
    optimizer="rmsprop",
    schedule="constant",
    augment=True,
    precision="float32",
    threads=1,
    search_steps=2,
    adversary_sequences=4,
    alpha=0.05,
    smallest_gain=0.05,
    learned_margin=0.05,
    accuracy_margin=0.5,
    divergence_minimum=0.15,
    divergence_threshold=0.2,
    lda_margin=0.1,
    digit_accuracy=0.9,
    unchanged=0.5,
)  # fmt: skip

published = replace(small, rule="published", criteria=["wp1"])
adapted = replace(QUICK, epochs=1, digits=replace(QUICK.digits, networks=["alexnet", "vgg16", "resnet", "densenet"]))
paper = replace(PAPER, digits=replace(PAPER.digits, images="images.gz", labels="labels.gz"))

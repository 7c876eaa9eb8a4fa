"""Text classification as a task: tokens in, a logit per class out."""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from faithfulness_tests.data.labelled import Labelled, Labeller
from faithfulness_tests.data.samples import Samples, Source
from faithfulness_tests.data.texts import TextSamples, as_texts, read_texts
from faithfulness_tests.data.tokens import Tokenizer, WordTokenizer
from faithfulness_tests.features.features import Features
from faithfulness_tests.features.words import Words, of_texts
from faithfulness_tests.problems import BadInput
from faithfulness_tests.store.recipes import key_of
from faithfulness_tests.targets.target import Target
from faithfulness_tests.tasks.classification import Classification

REMEMBERED = 2**14  # texts whose tokens are kept between epochs


class TextClassification(Classification):
    """`tokenizer` is one of transformers'. The model is given what it returns, by name. A sample may be a pair."""

    words = replace(
        Classification.words,
        task="text classification",
        sample="text",
        step="token",
        feature="word",
        about="Each model names the class of a text. Its error is one minus the probability it gives the true class.",
    )
    features: Features = Words()
    caches = ("_files", "encode")

    def __init__(
        self,
        tokenizer: Any,
        *,
        groups: Sequence[Any] | None = None,
        classes: Sequence[str] = (),
        target: Target | None = None,
        features: Any = None,
    ) -> None:
        super().__init__(groups, classes, target, None if features is None else of_texts(features))
        self.tokenizer = tokenizer if isinstance(tokenizer, WordTokenizer) else Tokenizer(tokenizer)
        self.encode = lru_cache(REMEMBERED)(self.tokenizer)

    def refresh(self) -> None:
        super().refresh()
        if isinstance(self.tokenizer, Tokenizer):
            self.tokenizer = Tokenizer(self.tokenizer.given)
        self.encode = lru_cache(REMEMBERED)(self.tokenizer)

    def read(self, path: Path, labeller: Labeller) -> Labelled:
        return read_texts(path, labeller)

    def open(self, source: Source) -> Samples:
        dataset_fields: dict[str, Any] = vars(super().open(source)) | {"special_tokens": self.tokenizer.special}
        samples = TextSamples(
            **dataset_fields, encode=self.encode, mask_token=self.tokenizer.mask, unknown_token=self.tokenizer.unknown
        )
        read = np.flatnonzero(samples.sizes >= 0).tolist()
        encoded = [samples.encoded(index) for index in read]
        samples.recipe = {
            "special_tokens": repr((self.tokenizer.mask, self.tokenizer.unknown, self.tokenizer.special)),
            "words": key_of({"words": [[text.words, text.word_of_token] for text in encoded]}),
        }
        notes = {}
        cut = sum(text.was_cut for text in encoded)
        if cut:
            notes["Long texts"] = (
                f"{cut:,} of {len(read):,} texts are longer than the model takes, and are cut at the end."
            )
        instead = self.tokenizer.instead_of_a_mask
        if instead and getattr(source.settings, "removal", None) != "drop":
            notes["No mask token"] = f"The tokenizer has none, so a removed word {instead}."
        samples.notes = list(notes.values())
        samples.caveats = {**samples.caveats, **notes}
        return samples

    def prepare(self, inputs: Any, target: Any) -> tuple[Any, Any]:
        encoded = self.encode(*as_texts(inputs))
        sides_with_words = {side for side, _ in encoded.starts}
        for side, text in enumerate(encoded.texts):
            if side not in sides_with_words:
                raise BadInput(f"its text {text!r} has no words")
        return super().prepare(encoded.inputs, target)

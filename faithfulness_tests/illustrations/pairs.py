"""A few pairs of samples for the report: each as it is and as it was altered, with what the model answers."""

import json
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from faithfulness_tests.annotations.annotation import Annotation
from faithfulness_tests.annotations.marking import Marked
from faithfulness_tests.annotations.mixing import Mixer
from faithfulness_tests.annotations.splicing import Masker, Splicer, spliced
from faithfulness_tests.criteria.measurement import measurement
from faithfulness_tests.criteria.reasons.deciding import Place, cut_of, marked_at
from faithfulness_tests.criteria.reasons.pairs import Pair, mixer_for, with_outputs
from faithfulness_tests.features.words import encoded_of
from faithfulness_tests.illustrations.examples import what_is_shown
from faithfulness_tests.models.trained import TrainedModel
from faithfulness_tests.words import ATTRIBUTION, SHOULD_USE

INTACT = "As it is"
HIDDEN = "With the evidence hidden"
TRANSPLANTED = "With all else exchanged"


@measurement("pairs", 1, cost=0.2, of_model=True, given=what_is_shown)
def pairs(
    model: TrainedModel,
    shown: Sequence[Sequence[int]],
    title: str,
    annotation: Annotation | None = None,
    place: Place | None = None,
) -> dict[str, Any]:
    """The marks are the annotation's, or else one place. `title` heads a sample that has its partner's marked part."""
    split = model.split
    arrays: dict[str, Any] = {}

    def kept(values: np.ndarray) -> str:
        name = f"array {len(arrays)}"
        arrays[name] = values
        return name

    def marked(index: int) -> Marked:
        if annotation:
            return annotation.marked(split, index)
        assert place is not None
        return marked_at(cut_of(split, index), place)

    is_evidence = bool(annotation and annotation.setting == SHOULD_USE)
    described = []
    for indices in shown:
        first, second = with_outputs(model.engine, list(map(marked, indices)))
        mixer = mixer_for(model.engine, Pair(first, second))
        titles = [INTACT, HIDDEN, TRANSPLANTED] if is_evidence else [INTACT, title]
        if is_evidence and isinstance(mixer, Masker):
            titles.remove(TRANSPLANTED)
        sides = ((first, second), (second, first))
        described.append([[_version(model, mixer, name, *side) for name in titles] for side in sides])
    text = json.dumps(described, default=kept)
    return arrays | {"described": text}


def _version(model: TrainedModel, mixer: Mixer, title: str, marked: Marked, partner: Marked) -> dict[str, Any]:
    """Describe one input in the form of the viewer's samples."""
    split = model.split
    cut = marked.cut
    assert cut.intact is not None
    makers = {INTACT: lambda *_: cut.inputs, HIDDEN: mixer.hidden, TRANSPLANTED: mixer.transplanted}
    inputs = makers.get(title, mixer.overwritten)(marked, partner)
    [output] = model.engine.outputs_for([inputs])
    words = None
    if isinstance(mixer, Splicer):
        sources = {HIDDEN: (marked, None), TRANSPLANTED: (partner, marked)}
        words = encoded_of(cut).texts if title == INTACT else spliced(*sources.get(title, (marked, partner)))
        views = [{"form": "words", "second": 1}]
    else:
        altered = replace(cut, inputs=inputs)
        views = altered.features.views(altered, torch.zeros(altered.ids.shape))
    reference = cut.intact if output.shape == cut.intact.shape else output
    return {
        "title": title,
        "index": int(cut.index),
        "name": split.name_of(cut.index),
        "credit": split.samples.credits.get(cut.index, "") if title == INTACT else "",
        "pictures": split.pictures(inputs),
        "words": words,
        "target": "",
        "correction": None,
        "own": {"maps": [view | {"mask": ATTRIBUTION} for view in views]},
        "output": model.task.target.output_in_words(split.samples, output[0], reference[0]),
    }

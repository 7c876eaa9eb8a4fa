"""What is explained in a model's outputs, and how two outputs are compared."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from faithfulness_tests.data.inputs import as_array, describe, precise, tensors_in
from faithfulness_tests.data.labelled import NO_LABEL
from faithfulness_tests.data.samples import Fold, Samples
from faithfulness_tests.outcomes import Inconclusive
from faithfulness_tests.problems import RECIPES, BadInput
from faithfulness_tests.settings import Margins, Thresholds
from faithfulness_tests.statistics.units import Folds
from faithfulness_tests.targets.unlearned import unlearned
from faithfulness_tests.words import Words

MOST_COMPONENTS = 16  # of an output that are differentiated one by one
Regression = tuple[np.ndarray, Callable[[np.ndarray], Tensor]]  # what to predict, and from a prediction to outputs


class Target:
    """Explains the largest component of any output. Other targets override what they have better answers to."""

    margins = Margins(math.nan, math.nan, math.nan)  # unknown until the outputs are
    revisions: Mapping[str, int] = {}  # raising one retrains nothing
    wording: Mapping[str, Any] = {}  # what the task's words become, if it has no error of its own
    is_probability = False  # if so, deletion scores its fall, whatever a map's signs
    least_scale = 0.0  # a score is rounded as one of this size is, even where it is smaller
    reads_intact = False  # whether a sample's scores depend on its intact outputs
    is_selective = False  # whether it `applies` only to some samples. No map of another is scored
    is_partial = False  # whether it has no value for those others, so that every criterion leaves them out
    defers_error = False  # to a built-in task's own
    no_label: Any = NO_LABEL  # stands for None, which no batch can hold
    column = "label"  # of a table

    def among(self, classes: Sequence[str]) -> Self:
        """Returns this target for a model whose outputs have those names."""
        return self

    def described(self, of_explainers: bool) -> str:
        return "the largest number in each output, since no `target` is named" if of_explainers else "the whole output"

    def why_left_out(self) -> str:
        return ""

    def read(self, outputs: Tensor) -> Tensor:
        """Returns the outputs as a measurement sees them."""
        return outputs

    def require_fit(self, outputs: Tensor, values: Tensor) -> None:
        """Raises before any work if the outputs don't suit this target. `values` are the inputs that gave them."""
        self.scores(outputs, outputs)

    def misfit(self, outputs: Tensor, wanted: str) -> BadInput:
        function = "target=Score(lambda outputs, intact: outputs.flatten(1)[:, 0])"
        if outputs.ndim > 2:
            lines = f"target=Region(1) for a segmentation, or a function of your own, as in {function}"
        elif outputs.numel() == len(outputs):
            lines = "target=Score() for a number, or target=PredictedClass() for one logit"
        else:
            lines = f"target=PredictedClass() for one class, target=Label(0) for one of several labels, or {function}"
        returned = f"For {len(outputs)} sample(s), the model returns {describe(outputs)}"
        return BadInput(f"{returned}, and {type(self).__name__} needs {wanted}. Write {lines}. See {RECIPES}.")

    def suits_functions(self, outputs: Callable[[], Tensor]) -> bool:
        """Tells whether a user's explainer gets the model as it is. If not, it gets one that returns the `scores`."""
        return not self.reads_intact and not self.is_selective

    # What is explained. `intact` are the outputs for the intact inputs.

    def scores(self, outputs: Tensor, intact: Tensor) -> Tensor:
        """Returns the numbers [N, K] that explainers differentiate, such as the logits."""
        return outputs.reshape(len(outputs), -1)

    def chosen(self, intact: Tensor, labels: Any = None) -> Tensor:
        """Says which of the scores is explained, for each of the N samples."""
        return self.scores(intact, intact).argmax(1)

    def applies(self, intact: Tensor) -> Tensor:
        return torch.ones(len(intact), dtype=torch.bool, device=intact.device)

    def evidence(self, outputs: Tensor, intact: Tensor, component: int) -> Tensor:
        """Says how strongly each of the N outputs speaks for one of the scores."""
        return precise(self.scores(outputs, intact)[:, component])

    def change(self, outputs: Tensor, intact: Tensor) -> np.ndarray:
        """Measures what a removal did to each of the N outputs."""
        return self.distances(outputs, intact)

    def differentiated(self, outputs: Tensor, intact: Tensor) -> Tensor:
        """Returns the numbers [N, K] whose gradients give the model's reliance on its input."""
        components = outputs.reshape(len(outputs), -1).float()
        if components.shape[1] <= MOST_COMPONENTS:
            return components
        # Random projections keep the sum of the squares, on average.
        draws = torch.randn(components.shape[1], MOST_COMPONENTS, generator=torch.Generator().manual_seed(0))
        return components @ draws.to(components)

    def distance(self, outputs: Tensor, intact: Tensor) -> Tensor:
        """Measures how far each of the N outputs lies from the intact one. The result has a gradient."""
        return torch.linalg.vector_norm((outputs - intact).reshape(len(outputs), -1), dim=1)

    def distances(self, outputs: Tensor, intact: Tensor) -> np.ndarray:
        return as_array(self.distance(precise(outputs), precise(intact)))

    def compared(self, outputs: Tensor, intact: Tensor) -> Tensor:
        """Returns the numbers by which two samples' outputs are compared: probabilities, where they are such."""
        return self.scores(outputs, intact) if self.is_selective else outputs

    def tells_apart(self, first: Tensor, second: Tensor) -> bool:
        """Tells whether two outputs, each as a batch, give different answers and not one more or less surely."""
        return True

    # Outputs against labels

    def label(self, given: Any, classes: Sequence[str]) -> Any:
        """Puts a sample's label into the form that the other methods take."""
        return given

    def parsed(self, cells: Sequence[str], origins: Sequence[str], classes: Sequence[str]) -> tuple[list, Any]:
        """Returns the labels that a table or the folders' names give, and the classes' names."""
        raise BadInput(
            f"{origins[0]} has a label, which {type(self).__name__} can't use. Give a Dataset, or no labels."
        )

    def errors(self, outputs: Tensor, labels: Any) -> np.ndarray:
        return self.distances(outputs, labels)

    def loss(self, outputs: Tensor, labels: Any) -> Tensor:
        return self.distance(outputs, labels).mean()

    def trains_alike(self, samples: Samples) -> Any:
        """Targets of one class for which this is equal have the same loss."""
        return self

    def trivial_guess(self, split: Fold, output: Tensor) -> Tensor | None:
        """Returns a guess, shaped like `output`, that knows only the training labels."""
        labels = split.samples.targets(split.known)
        if not isinstance(labels, Tensor) or labels[0].numel() != output.numel():
            return None
        mean_label = precise(labels).mean(0).view_as(output)
        return mean_label.to(output.device, torch.result_type(output, 1.0))

    def observations(self, split: Fold, indices: np.ndarray, inputs: Any, labels: Any, outputs: Tensor) -> dict:
        """Returns arrays to keep beside the errors."""
        return {}

    def why_unlearned(
        self, folds: Folds, thresholds: Thresholds, words: Words, who: str, cause: str | None
    ) -> Inconclusive | None:
        return unlearned(folds, thresholds, words, who, cause)

    def regressions(self, labels: Any, outputs: Tensor) -> list[Regression]:
        """Lists ways to reach the answer from the masks alone. Outputs may be logits, which no label looks like."""

        def as_outputs(predicted: np.ndarray) -> Tensor:
            return outputs.new_tensor(predicted).view(-1, *outputs.shape[1:])

        fitting = isinstance(labels, Tensor) and labels.numel() == outputs.numel()
        wanted = (labels, outputs) if fitting else (outputs,)
        return [(as_array(values).reshape(len(outputs), -1), as_outputs) for values in wanted]

    # The report

    def output_in_words(self, samples: Samples, output: Tensor, intact: Tensor) -> str:
        return self.label_in_words(samples, output)

    def prediction_in_words(self, samples: Samples, output: Tensor) -> str:
        """Words an intact output so that it can be compared with a label."""
        return self.output_in_words(samples, output, output)

    def label_in_words(self, samples: Samples, label: Any) -> str:
        numbers: list[float] = []
        for tensor in tensors_in(label):
            numbers += tensor.flatten()[:5].tolist()
        shown = ", ".join(f"{number:.3g}" for number in numbers[:4])
        return f"{shown}, …" if len(numbers) > 4 else shown

    def class_in_words(self, samples: Samples, chosen: int) -> str:
        """Names the chosen class. The name is empty where the scores are no classes."""
        return ""

    def outline(self, intact: Tensor) -> Tensor | None:
        """Marks the part of a picture that is explained, as bool [N, ...]."""
        return None

    def correction(self, output: Tensor) -> list[float] | None:
        """Returns the gains of red, green and blue with which a picture can show an output."""
        return None

"""What is explained in a model's outputs, and how two outputs are compared."""

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor

from faithfulness_tests.data.inputs import as_array, tensors_in
from faithfulness_tests.data.samples import Fold, Samples
from faithfulness_tests.outcomes import Inconclusive
from faithfulness_tests.settings import Margins, Thresholds
from faithfulness_tests.statistics.guards import unlearned
from faithfulness_tests.statistics.units import Folds
from faithfulness_tests.statistics.words import Words

MOST_COMPONENTS = 16  # of an output that are differentiated one by one
Regression = tuple[np.ndarray, Callable[[np.ndarray], Tensor]]  # what to predict, and from a prediction to outputs


class Target:
    """The largest component of any output. Other targets override what they have better answers to."""

    margins = Margins(math.nan, math.nan, math.nan)  # unknown until the outputs are
    revisions: Mapping[str, int] = {}  # raising one retrains nothing
    is_probability = False  # if so, deletion scores its fall, whatever a map's signs

    def read(self, outputs: Tensor) -> Tensor:
        """The model's outputs, in the form that the other methods take."""
        return outputs

    # What is explained

    def chosen(self, intact: Tensor, labels: Any = None) -> Tensor:
        """[N]: the component of each sample's output, given the outputs for the intact inputs."""
        return intact.reshape(len(intact), -1).argmax(1)

    def evidence(self, outputs: Tensor, component: int) -> Tensor:
        """[N]: how strongly each output speaks for one of its components."""
        return outputs.reshape(len(outputs), -1)[:, component].double()

    def change(self, outputs: Tensor, intact: Tensor) -> np.ndarray:
        """[N]: what a removal did."""
        return self.distances(outputs, intact)

    def differentiated(self, outputs: Tensor, intact: Tensor) -> Tensor:
        """The numbers [N, K] whose gradients give the model's reliance on its input."""
        components = outputs.reshape(len(outputs), -1).float()
        if components.shape[1] <= MOST_COMPONENTS:
            return components
        # Random projections keep the sum of the squares, on average.
        draws = torch.randn(components.shape[1], MOST_COMPONENTS, generator=torch.Generator().manual_seed(0))
        return components @ draws.to(components)

    def distance(self, outputs: Tensor, others: Tensor) -> Tensor:
        """[N], with a gradient."""
        return torch.linalg.vector_norm((outputs - others).reshape(len(outputs), -1), dim=1)

    def distances(self, outputs: Tensor, others: Tensor) -> np.ndarray:
        return as_array(self.distance(outputs.double(), others.double()))

    # Outputs against labels

    def errors(self, outputs: Tensor, labels: Any) -> np.ndarray:
        return self.distances(outputs, labels)

    def loss(self, outputs: Tensor, labels: Any) -> Tensor:
        return self.distance(outputs, labels).mean()

    def trivial_guess(self, split: Fold, output: Tensor) -> Tensor | None:
        """One like `output` that knows only the training labels."""
        labels = split.samples.targets(split.known)
        if not isinstance(labels, Tensor) or labels[0].numel() != output.numel():
            return None
        return labels.double().mean(0).view_as(output).to(output.device, torch.result_type(output, 1.0))

    def observations(self, split: Fold, indices: np.ndarray, inputs: Any, labels: Any, outputs: Tensor) -> dict:
        """Arrays to keep beside the errors."""
        return {}

    def why_unlearned(
        self, folds: Folds, thresholds: Thresholds, words: Words, who: str, cause: str | None
    ) -> Inconclusive | None:
        return unlearned(folds, thresholds, words, who, cause)

    def regressions(self, labels: Any, outputs: Tensor) -> list[Regression]:
        """Ways to reach the answer from the masks alone. Outputs may be logits, which no label looks like."""

        def as_outputs(found: np.ndarray) -> Tensor:
            return outputs.new_tensor(found).view(-1, *outputs.shape[1:])

        fitting = isinstance(labels, Tensor) and labels.numel() == outputs.numel()
        wanted = (labels, outputs) if fitting else (outputs,)
        return [(as_array(values).reshape(len(outputs), -1), as_outputs) for values in wanted]

    # The report

    def output_in_words(self, samples: Samples, output: Tensor) -> str:
        return self.label_in_words(samples, output)

    def label_in_words(self, samples: Samples, label: Any) -> str:
        numbers = [number for tensor in tensors_in(label) for number in tensor.flatten()[:5].tolist()]
        return ", ".join(f"{number:.3g}" for number in numbers[:4]) + (", …" if len(numbers) > 4 else "")

    def correction(self, output: Tensor) -> list[float] | None:
        """The gains of red, green and blue with which a picture can show an output."""
        return None

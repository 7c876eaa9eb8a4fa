"""The probability of the answer that a language model gave."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor

from faithfulness_tests.data.inputs import as_array, precise
from faithfulness_tests.data.samples import Samples
from faithfulness_tests.settings import Margins
from faithfulness_tests.targets.target import Target

NEARLY_CERTAIN = -1e-9  # a logarithm: certainty has no log-odds


class Response(Target):
    """The outputs [N, 1] are the logarithm of the answer's probability. The samples tell which answers are left out."""

    revisions: Mapping[str, int] = {"response": 1}
    margins = Margins(0.02, 0.05, 0.05)
    is_probability = True
    least_scale = 1.0  # the logarithm for a sure answer is a small difference of large logits
    is_selective = True
    is_partial = True

    def described(self, of_explainers: bool) -> str:
        return "the probability of the model's answer: per token, or that of the span that it picks from the context"

    def suits_functions(self, outputs: Any) -> bool:
        """The libraries that attribute an answer take the language model itself."""
        return True

    def evidence(self, outputs: Tensor, intact: Tensor, component: int) -> Tensor:
        """The evidence is the answer's log-odds."""
        logarithm = precise(outputs[:, 0]).clamp_max(NEARLY_CERTAIN)
        return logarithm - torch.log(-torch.expm1(logarithm))

    def change(self, outputs: Tensor, intact: Tensor) -> np.ndarray:
        return as_array(precise(intact).exp() - precise(outputs).exp())[:, 0]

    def distance(self, outputs: Tensor, intact: Tensor) -> Tensor:
        return (outputs.exp() - intact.exp())[:, 0].abs()

    def output_in_words(self, samples: Samples, output: Tensor, intact: Tensor) -> str:
        return f"this answer has a probability of {float(output.exp()):.0%}"

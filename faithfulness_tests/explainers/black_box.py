"""A model of another library, which takes a batch and returns its outputs."""

import copy
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor

from faithfulness_tests.data.frames import FrameColumns
from faithfulness_tests.data.inputs import describe, each_tensor, precise, tensors_in
from faithfulness_tests.explainers.opaque import Opaque
from faithfulness_tests.problems import BadInput


class BlackBox(Opaque):
    """`function` gets NumPy arrays, or a DataFrame if the data is one. It returns an array with a row per sample."""

    kind = "A black box"
    columns: FrameColumns | None = None

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__()
        if not callable(function):
            raise BadInput(f"A BlackBox takes a function, not a {type(function).__name__}. Write {boxed(function)}.")
        object.__setattr__(self, "function", function)  # or a module's weights would count as this one's

    @property
    def classes(self) -> list[Any]:
        """These are the labels in the order of the outputs, if the function is a scikit-learn classifier's."""
        method = getattr(self.function, "__wrapped__", self.function)  # as a Pipeline's is
        owner = getattr(self.function, "__self__", None) or getattr(method, "__self__", None)
        return np.asarray(getattr(owner, "classes_", ())).tolist()

    def reading(self, columns: FrameColumns | None) -> "BlackBox":
        """Return a copy that hands its rows over as a DataFrame of those columns."""
        box = copy.copy(self)
        box.columns = columns
        return box

    def forward(self, inputs: Any) -> Tensor:
        function: Any = self.function
        given = self.columns.decoded(inputs) if self.columns else each_tensor(_as_numpy, inputs)
        returned = function(given)
        if isinstance(returned, list) and len(returned) == 1 and isinstance(returned[0], np.ndarray):
            returned = returned[0]  # as ONNX Runtime gives one output
        try:
            outputs = torch.tensor(np.asarray(returned, float))
        except (TypeError, ValueError):
            what = "several outputs" if isinstance(returned, list | tuple | Mapping) else describe(returned)
            raise BadInput(
                f"The black box returns {what}, not one array of numbers. Give it a function that returns the "
                "probabilities, such as `predict_proba`, or the number to explain."
            ) from None
        return precise(outputs, next((tensor.device for tensor in tensors_in(inputs)), None))


def boxed(model: Any) -> str:
    """Write the BlackBox that suits a model of another library."""
    if hasattr(model, "get_inputs"):
        return "BlackBox(lambda batch: model.run(None, {model.get_inputs()[0].name: batch})[-1])"
    method = next((name for name in ("predict_proba", "predict") if hasattr(model, name)), None)
    return f"BlackBox(model.{method})" if method else "BlackBox(function)"


def _as_numpy(values: Tensor) -> np.ndarray:
    return values.detach().cpu().numpy().copy()  # which the function may overwrite

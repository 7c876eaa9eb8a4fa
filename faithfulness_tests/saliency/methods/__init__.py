"""The built-in explainers. Any function in this folder that is marked with `explainer` is one."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, TypeVar

Method = TypeVar("Method", bound=Callable[..., Any])


@dataclass(frozen=True)
class Traits:
    """What a method needs. It takes `(model, values, classes)`, and `layer`, `steps` or `cut` if it names them.

    The model maps the values to scores [N, K]. The method returns a signed map, or a number for each feature.
    """

    name: str = ""
    revision: int = 0  # raise it whenever its maps change
    # Tokens have no gradient, so most methods get their "embeddings", and others the "values" as they are. One that
    # reads "inputs" takes the trained model, the samples' cuts and the classes, and removes features as the task does.
    reads: Literal["embeddings", "values", "inputs"] = "embeddings"
    takes_a_class: bool = True
    from_a_baseline: bool = False  # it goes from zero, or from the mask token, to the input
    adds_up: bool = False  # to the change in the score from there
    is_signed: bool = True  # or only its size counts
    by_removal: bool = False  # so the deletion score favours it
    asks_the_model: bool = True  # or its maps are the same for any weights and any class
    library: str | None = None  # that computes it
    cost: float = 1.0


def explainer(name: str, revision: int, **traits: Any) -> Callable[[Method], Method]:
    def marked(method: Method) -> Method:
        method.traits = Traits(name, revision, **traits)  # type: ignore[attr-defined]
        return method

    return marked

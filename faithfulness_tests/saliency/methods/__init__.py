"""The built-in explainers. Any function in this folder that is marked with `explainer` is one."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, TypeVar

Method = TypeVar("Method", bound=Callable[..., Any])


@dataclass(frozen=True)
class Traits:
    """What a method needs. It takes `(model, values, classes)`, and `layer` or `cut` if it names them.

    It returns a signed map for each sample, or if it takes a `cut`, a number for each feature.
    """

    name: str = ""
    revision: int = 0  # raise it whenever its maps change
    # Tokens have no gradient, so most methods get their embeddings. "inputs" is for one that takes the trained model,
    # the samples' cuts and the classes, and removes features as the task does.
    reads: Literal["embeddings", "tokens", "inputs"] = "embeddings"
    takes_a_class: bool = True
    from_a_baseline: bool = False  # it goes from zero to the input, in batches of its own
    is_signed: bool = True  # or only its size counts
    cost: float = 1.0


def explainer(name: str, revision: int, **traits: Any) -> Callable[[Method], Method]:
    def marked(method: Method) -> Method:
        method.traits = Traits(name, revision, **traits)  # type: ignore[attr-defined]
        return method

    return marked

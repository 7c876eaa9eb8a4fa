"""The built-in explainers. Any function in this folder that is marked with `explainer` is one."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal, Protocol, TypeVar

from torch import Tensor, nn

from faithfulness_tests.features.features import Cut
from faithfulness_tests.features.removals import Effects, Removals
from faithfulness_tests.tasks.splits import Split
from faithfulness_tests.tasks.task import Task

Method = TypeVar("Method", bound=Callable[..., Any])


class Runner(Protocol):
    """This is as much of the engine as explainers need."""

    model: nn.Module
    split: Split
    task: Task
    layouts: dict[Any, Any]  # what tracing has found out about the model
    asked: set[int]  # the distinct removals so far

    def forward(self, inputs: Any) -> Tensor: ...

    def effects(self, requests: Sequence[Removals], classes: Sequence[int]) -> list[Effects]: ...

    def padded(self, cuts: Sequence[Cut]) -> Iterator[tuple[list[int], Any]]: ...

    def blank(self, cut: Cut) -> Tensor | None: ...

    def blanking(self, cut: Cut, chosen: int) -> str | None: ...


@dataclass(frozen=True)
class Traits:
    """Traits say what a method needs.

    A method takes `(model, values, classes)`, and `layer`, `steps`, `cut` or `task` if it names them. The model
    maps the values to scores [N, K]. The method returns a signed map, or a number for each feature.
    """

    name: str = ""
    revision: int = 0  # raise it whenever its maps change
    # Tokens have no gradient, so most methods get their "embeddings", and others the "values" as they are. One that
    # reads "inputs" takes the engine, the samples' cuts and the classes, and has the engine remove features.
    reads: Literal["embeddings", "values", "inputs"] = "embeddings"
    takes_a_class: bool = True
    from_a_baseline: bool = False  # it gets the values less those with every feature removed, and starts from zero
    adds_up: bool = False  # to the change in the score from there
    is_signed: bool = True  # or only its size counts
    keeps_rows: bool = False  # it runs its samples once, as they are, so several texts can share a pass
    by_removal: bool = False  # so the deletion score favours it
    ablates_a_layer: bool = False  # so the intact input may give other scores than the model's own
    asks_the_model: bool = True  # or its maps are the same for any weights and any class
    library: str | None = None  # that computes it
    cost: float = 1.0
    passes: int = 3  # roughly, for one map. A backward pass counts as two


def explainer(name: str, revision: int, **traits: Any) -> Callable[[Method], Method]:
    def marked(method: Method) -> Method:
        method.traits = Traits(name, revision, **traits)  # type: ignore[attr-defined]
        return method

    return marked

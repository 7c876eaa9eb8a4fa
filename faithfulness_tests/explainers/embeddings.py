"""Tokens have no gradient, so their saliency is taken at their embeddings."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.overrides import TorchFunctionMode

from faithfulness_tests.explainers.classifiers import remembered
from faithfulness_tests.problems import NotApplicable
from faithfulness_tests.sites.lending import why_hidden
from faithfulness_tests.sites.tracing.trace import Trace

Table = Callable[[Tensor], Tensor]  # from tokens to their embeddings
Change = Callable[[int, Table], Tensor | None]  # for the first, second, … table: the embeddings [N, L, D] to use


@contextmanager
def embeddings_changed(tokens: Tensor, change: Change) -> Iterator[Tensor]:
    """Gives the tokens to run. Each is replaced wherever it is looked up: padded, shifted, or a second time."""
    trace = Trace(tokens, tokens_only=True)
    with trace, _Lookups(trace, tokens, change):
        yield trace.values


def why_not_embedded(model: nn.Module) -> str:
    return why_hidden(model) or "The input is whole numbers, and no embedding looks them up, so it has no gradient."


class _Lookups(TorchFunctionMode):
    def __init__(self, trace: Trace, tokens: Tensor, change: Change) -> None:
        super().__init__()
        self.trace, self.tokens, self.change = trace, tokens, change
        self.tables: dict[int, tuple[Tensor, Tensor | None]] = {}  # holds each weight, so that no id is used twice

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        found = function(*args, **(kwargs or {}))
        if function is not F.embedding or not (where := self._where(args[0])):
            return found
        weight, (is_token, place) = args[1], where
        if id(weight) not in self.tables:
            changed = self.change(len(self.tables), lambda tokens: function(tokens, *args[1:], **(kwargs or {})))
            self.tables[id(weight)] = weight, changed
        changed = self.tables[id(weight)][1]
        return found if changed is None else changed[place].where(is_token[..., None], found)

    def _where(self, indices: Tensor) -> tuple[Tensor, tuple[Tensor, ...]] | None:
        """Which of them are tokens, and each one's place among those. Positions may be computed from tokens too."""
        origin, sides = self.trace.origin(indices), self.tokens.shape
        if origin is None or any(side > 1 and axis not in origin for axis, side in enumerate(sides)):
            return None
        planes = [origin.get(axis, torch.zeros(())).expand(indices.shape) for axis in range(len(sides))]
        stacked = torch.stack(planes).to(indices.device)
        is_token, place = stacked.isfinite().all(0), tuple(stacked.nan_to_num().long())
        return (is_token, place) if (self.tokens[place] == indices)[is_token].all() else None


class OverEmbeddings(nn.Module):
    """A classifier of one sample's tokens, as a function of their embeddings less those of `blank`.

    So a method that starts from zero starts from the blank tokens. Several tables' embeddings lie side by side.
    """

    def __init__(self, classifier: nn.Module, tokens: Tensor, blank: Tensor | None) -> None:
        super().__init__()
        self.unbound, self.tokens = classifier, tokens
        tables = self._tables(remembered(classifier, "tables", lambda: len(self._tables(None))))
        with torch.no_grad():
            own = [table(tokens) for table in tables]
            self.origin = 0.0 if blank is None else torch.cat([table(blank) for table in tables], -1)
        self.own, self.widths = torch.cat(own, -1) - self.origin, [each.shape[-1] for each in own]

    def forward(self, offsets: Tensor) -> Tensor:
        parts = dict(enumerate((offsets + self.origin).split(self.widths, -1)))
        rows = self.tokens.expand(len(offsets), *self.tokens.shape[1:])
        with embeddings_changed(rows, lambda number, _: parts.get(number)) as tokens:
            return self.unbound(tokens)

    @torch.no_grad()
    def _tables(self, count: int | None) -> list[Table]:
        class Found(Exception):
            """The rest of the pass isn't needed."""

        tables: list[Table] = []

        def keep(_: int, table: Table) -> None:
            tables.append(table)
            if len(tables) == count:
                raise Found

        with suppress(Found), embeddings_changed(self.tokens, keep) as tokens:
            self.unbound(tokens)
        if not tables:
            raise NotApplicable(why_not_embedded(self.unbound))
        return tables

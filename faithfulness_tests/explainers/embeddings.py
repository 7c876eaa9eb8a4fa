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
    """Yield the tokens to run. Each one's embedding changes wherever it is looked up: padded, shifted, or again."""
    trace = Trace(tokens, tokens_only=True)
    with trace, _Lookups(trace, tokens, change):
        yield trace.values


def why_not_embedded(model: nn.Module) -> str:
    return (
        why_hidden(model)
        or "The input is whole numbers, and no embedding looks them up as they are, so it has no gradient."
    )


class _Lookups(TorchFunctionMode):
    def __init__(self, trace: Trace, tokens: Tensor, change: Change) -> None:
        super().__init__()
        self.trace = trace
        self.tokens = tokens
        self.change = change
        self.tables: dict[int, tuple[Tensor, Tensor | None]] = {}  # holds each weight, so that no id is used twice

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = function(*args, **(kwargs or {}))
        if function is not F.embedding:
            return result
        where = self._where(args[0])
        if not where:
            return result
        is_token, place = where
        weight = args[1]
        if id(weight) not in self.tables:

            def table(tokens: Tensor) -> Tensor:
                # A table's column has an embedding of its own. What that gives for the other columns is never used.
                return function(tokens.clamp(0, len(weight) - 1), *args[1:], **(kwargs or {}))

            changed = self.change(len(self.tables), table)
            self.tables[id(weight)] = weight, changed
        changed = self.tables[id(weight)][1]
        if changed is None:
            return result
        return changed[place].where(is_token[..., None], result)

    def _where(self, indices: Tensor) -> tuple[Tensor, tuple[Tensor, ...]] | None:
        """Tell which indices are tokens, and each one's place among those, or return None if they are no tokens.

        Their values are compared too, since positions may also be computed from tokens.
        """
        origin = self.trace.origin(indices)
        sides = self.tokens.shape
        if origin is None or any(side > 1 and axis not in origin for axis, side in enumerate(sides)):
            return None
        planes = [origin.get(axis, torch.zeros(())).expand(indices.shape) for axis in range(len(sides))]
        stacked = torch.stack(planes).to(indices.device)
        is_token = stacked.isfinite().all(0)
        place = tuple(stacked.nan_to_num().long())
        return (is_token, place) if (self.tokens[place] == indices)[is_token].all() else None


class OverEmbeddings(nn.Module):
    """It makes a classifier of one sample's tokens a function of their embeddings, less those of `blank`.

    So a method that starts from zero starts from the blank tokens. Several tables' embeddings lie side by side.
    """

    def __init__(self, classifier: nn.Module, tokens: Tensor, blank: Tensor | None) -> None:
        super().__init__()
        self.unbound = classifier
        self.tokens = tokens
        table_count = remembered(classifier, "tables", lambda: len(self._tables(None)))
        tables = self._tables(table_count)
        with torch.no_grad():
            embeddings = [table(tokens) for table in tables]
            self.origin = 0.0 if blank is None else torch.cat([table(blank) for table in tables], -1)
        self.own = torch.cat(embeddings, -1) - self.origin
        self.widths = [part.shape[-1] for part in embeddings]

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

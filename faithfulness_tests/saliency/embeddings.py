"""Tokens have no gradient, so their saliency is taken at their embeddings."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn

from faithfulness_tests.problems import NotApplicable
from faithfulness_tests.saliency.gradients import hooked


@contextmanager
def embeddings_changed(model: nn.Module, tokens: Tensor, change: Callable[[Tensor], Tensor]) -> Iterator[None]:
    """Within it, `change` gets the first embeddings [N, L, ...] that are looked up for `tokens` [N or 1, L]."""
    found: list[nn.Module] = []

    def embedded(module: nn.Module, given: tuple[Tensor, ...], output: Tensor) -> Tensor | None:
        if not given or given[0].ndim != tokens.ndim or module not in (found or [module]):
            return None
        for arrange in (lambda values: values, lambda values: values.transpose(0, 1))[: tokens.ndim]:
            looked_up = arrange(given[0])
            fits = looked_up.shape[1:] == tokens.shape[1:] and len(tokens) in (1, len(looked_up))
            if fits and bool((looked_up == tokens).all()):
                found[:] = [module]
                return arrange(change(arrange(output)))
        return None

    with hooked((module for module in model.modules() if isinstance(module, nn.Embedding)), embedded):
        yield


class OverEmbeddings(nn.Module):
    """A classifier of one sample's tokens, as a function of their embeddings less those of `blank`.

    So a method that starts from zero starts from the blank tokens.
    """

    def __init__(self, classifier: nn.Module, tokens: Tensor, blank: Tensor | None) -> None:
        super().__init__()
        self.unbound, self.tokens = classifier, tokens
        self.origin = 0.0 if blank is None else self._embeddings(blank)
        self.own = self._embeddings(tokens) - self.origin

    def forward(self, offsets: Tensor) -> Tensor:
        taken = 0

        def next_rows(embeddings: Tensor) -> Tensor:  # the model may take the batch in several calls
            nonlocal taken
            start, taken = taken % len(offsets), taken + len(embeddings)
            return offsets[start : start + len(embeddings)] + self.origin

        with embeddings_changed(self.unbound, self.tokens, next_rows):
            return self.unbound(self.tokens.expand(len(offsets), *self.tokens.shape[1:]))

    @torch.no_grad()
    def _embeddings(self, tokens: Tensor) -> Tensor:
        class Found(Exception):
            """The rest of the pass isn't needed."""

        def stop(embeddings: Tensor) -> Tensor:
            raise Found(embeddings)

        try:
            with embeddings_changed(self.unbound, tokens, stop):
                self.unbound(tokens)
        except Found as found:
            return found.args[0]
        raise NotApplicable("The input is whole numbers, and no nn.Embedding looks them up, so it has no gradient.")

"""A user's own tests, with all that ae7e843 documents of `trained_model`. Edit only by CHANGELOG.md's steps."""

import pytest
import torch

from faithfulness_tests import Inaccurate, Inconclusive, TrainedModel, Unfaithful


def test_the_model(trained_model):
    assert isinstance(trained_model, TrainedModel)
    assert (trained_model.variant, trained_model.model.training) == ("used", False)
    assert trained_model.fold in (0, 1)
    for control in ("random", "permuted", "constant"):
        assert trained_model.errors().mean() < trained_model.errors(masks=control).mean()


def test_the_batches(trained_model):
    batch = next(iter(trained_model.batches()))
    mask, count = batch.masks["spatial"], len(batch.inputs)
    assert (mask.values.shape, mask.grid, batch.targets.shape) == ((count, 2, 16), (4, 4), (count, 3))
    assert batch.error(batch.outputs) == pytest.approx(trained_model.errors()[:count])
    estimates, own = trained_model.predict(batch.inputs)
    assert torch.equal(own["spatial"].values, mask.values)
    flat, others = trained_model.predict(batch.inputs, masks={"spatial": mask.holding(torch.ones_like(mask.values))})
    assert not others
    assert not torch.allclose(flat, estimates)


@pytest.mark.parametrize("outcome", [Unfaithful, Inaccurate, Inconclusive])
def test_the_outcomes(outcome):
    assert issubclass(outcome, AssertionError)

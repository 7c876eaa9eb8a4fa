import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy.spatial.distance import jensenshannon

from faithfulness_tests.sites.distances import js_distance, published_measures
from faithfulness_tests.sites.masks import CONTROLS, Mask, constant, permuted, random

weights = arrays(np.float32, (2, 4, 4), elements=st.floats(2**-7, 1, width=32))
seeds = st.integers(0, 99).map(lambda seed: torch.Generator().manual_seed(seed))


def mask(values, grid=None, causal=False):
    values = torch.as_tensor(values, dtype=torch.float32)
    visible = torch.ones_like(values[:1], dtype=torch.bool)
    visible = visible.tril() if causal else visible
    return Mask(values * visible, visible, grid)


def test_the_worked_distance():
    assert js_distance(mask([[[1, 0]]]), mask([[[0.5, 0.5]]])).item() == pytest.approx(0.557923, abs=1e-6)
    assert js_distance(mask([[[1, 0]]]), mask([[[0, 3]]])).item() == pytest.approx(1)
    assert js_distance(mask([[[0, 0]]]), mask([[[2, 2]]])).item() == pytest.approx(0, abs=1e-7)


@given(weights, weights, st.booleans())
def test_the_distance_is_scipys(a, b, causal):
    first, second = mask(a, causal=causal), mask(b, causal=causal)
    expected = np.nan_to_num(jensenshannon(first.values.double(), second.values.double(), base=2, axis=2)).mean(1)
    assert js_distance(first, second).numpy() == pytest.approx(expected, abs=1e-6)
    assert js_distance(second, first.holding(8 * first.values)).numpy() == pytest.approx(expected, abs=1e-6)


def test_the_papers_spatial_measures():
    a, b = torch.rand(2, 1, 1, 64, generator=torch.Generator().manual_seed(0))
    found = published_measures(mask(a, (8, 8)), mask(b, (8, 8)))
    a, b = a / a.max(), b / b.max()
    expected = torch.nn.functional.binary_cross_entropy(b.double().clamp(max=1 - 1e-7), a.double(), reduction="sum")
    assert found["cross_entropy"] == pytest.approx(expected.item(), rel=1e-4)
    assert found["soft_iou"] == pytest.approx((a.minimum(b).sum() / a.maximum(b).sum()).item())
    assert published_measures(mask(a, (8, 8)), mask(a, (8, 8)))["ssim"] == pytest.approx(1)


@given(weights, seeds, st.booleans())
def test_controls_keep_what_they_should(values, generator, causal):
    learned = mask(values, causal=causal)
    assert torch.equal(permuted(learned, generator).values.sort().values, learned.values.sort().values)
    level = constant(learned, generator).values
    torch.testing.assert_close(level.sum(2), learned.values.sum(2))
    assert torch.equal(level, level[..., :1] * learned.visible)
    for control in CONTROLS.values():
        assert not control(learned, generator).values.masked_select(~learned.visible).any()


@given(weights, seeds, st.sampled_from([(2,), (1, 2)]))
def test_random_masks_sum_to_one_only_where_learned_ones_do(values, generator, dimensions):
    learned = mask(values / values.sum(dimensions, keepdims=True))
    assert random(learned, generator).values.sum(dimensions).numpy() == pytest.approx(1, abs=1e-5)
    drawn = random(mask(values + 1), generator).values
    assert 0 <= drawn.min() < drawn.max() < 1
    assert drawn.sum(2).std() > 0.01


@given(seeds)
def test_rows_share_a_temporal_permutation_but_frames_have_their_own(generator):
    values = torch.arange(16.0).expand(2, 4, 16)
    temporal, spatial = (permuted(mask(values, grid), generator).values for grid in (None, (4, 4)))
    assert (temporal == temporal[:, :1]).all()
    assert not torch.equal(temporal[0], temporal[1])
    assert not (spatial == spatial[:, :1]).all()

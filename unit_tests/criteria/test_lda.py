import gzip

import numpy as np
import pytest
import torch
from scipy import stats

from faithfulness_tests import Digits, Study
from faithfulness_tests.experiments.trials import job_of
from faithfulness_tests.explainers.methods import attributions
from faithfulness_tests.papers.colour_constancy.illuminant import angular_error
from faithfulness_tests.papers.colour_constancy.ranked_bins import alignment
from faithfulness_tests.papers.digits.alignment import digit_alignment
from faithfulness_tests.papers.digits.mnist import read_digits, stratified_folds
from faithfulness_tests.papers.digits.networks import build_classifier
from faithfulness_tests.problems import BadInput
from faithfulness_tests.statistics.discriminants import batched_directions, correlations, fit_lda, permuted_directions
from faithfulness_tests.statistics.ranks import similarity_where_marked
from unit_tests.experiments import by_rule, experiment_of, judged, measured
from unit_tests.simulated import identified

PAIRS = {1: 7, 7: 1, 3: 6, 6: 3, 8: 3, 4: 9, 9: 4}


def blob(model, images, labels):
    side = torch.exp(-((torch.arange(28) - 13.5) ** 2) / 72)
    return (side[:, None] * side).expand_as(images)


def untrained(model, images, labels):
    torch.manual_seed(0)
    return attributions.gradients(build_classifier("resnet"), images, labels)


def edges(model, images, labels):
    return (images - images.roll(1, 2)).abs() + (images - images.roll(1, 3)).abs()


def confident_edges(model, images, labels):
    """Blank where the network is wrong, as a random one mostly is."""
    return edges(model, images, labels) * (model(images).argmax(1) == labels)[:, None, None, None]


@pytest.fixture(scope="module")
def experiment(tmp_path_factory):
    pixels, classes = read_digits(None, None)
    means = np.array([pixels[classes == digit].mean(0) for digit in range(10)])
    differences = np.array([means[digit] - means[PAIRS.get(digit, digit)] for digit in range(10)])
    methods = {
        "constant": lambda model, images, labels: torch.ones_like(images),
        "blob": blob,
        "digit": lambda model, images, labels: images,
        "untrained": untrained,
        "difference": lambda model, images, labels: differences[labels.numpy()],
        "edges": edges,
        "confident-edges": confident_edges,
        "flat": lambda model, images, labels: images.flatten(1),
    }
    digits = Digits(networks=["alexnet"], methods=[*methods.items(), "gradients"], epochs=2)
    return experiment_of(Study(digits=digits).parts[1], tmp_path_factory.mktemp("digits"))


@pytest.mark.parametrize(
    ("method", "verdict"),
    [("constant", "fail"), ("blob", "fail"), ("digit", "fail"), ("untrained", "fail"), ("difference", "pass")],
)
def test_planted_maps(experiment, method, verdict):
    judgement = judged(experiment, f"alexnet/{method}", "lda_digits")
    assert judgement.verdict == verdict, judgement.reason
    assert (judgement.details["score"] == 0) == (method == "constant")


@pytest.mark.parametrize("weak", ["correct", "lda_accuracy"])
def test_a_weak_classifier_or_lda_is_inconclusive(experiment, weak):
    found = judged(experiment, "alexnet/difference", "lda_digits", lambda fold: fold | {weak: fold[weak] * 0.85})
    assert found.verdict == "inconclusive"


@pytest.mark.parametrize("criterion", ["model_randomisation", "label_randomisation"])
def test_an_edge_detector_fails_both_randomisation_checks_while_gradients_change(experiment, criterion):
    edge, often_blank, gradient = (
        judged(experiment, f"alexnet/{method}", criterion) for method in ("edges", "confident-edges", "gradients")
    )
    assert edge.verdict == "fail"
    assert often_blank.verdict in ("fail", "inconclusive")
    assert gradient.comparisons[0].control.startswith("its map from")
    assert gradient.comparisons[0].gain > 0.1


def test_an_attribution_of_the_wrong_shape(experiment):
    with pytest.raises(BadInput, match=r"returns shape \[3, 784\].*\[3, 1, 28, 28\]"):
        job_of(experiment, digit_alignment, "alexnet/flat", 0).try_out()


def test_the_direction_matches_the_closed_form_on_gaussian_classes():
    rng = np.random.default_rng(0)
    covariance, shift = np.array([[4, 1.5, 0], [1.5, 1, 0.2], [0, 0.2, 0.5]]), np.array([1, -0.5, 0.8])
    labels = rng.random(40000) < 0.5
    features = rng.multivariate_normal(np.zeros(3), covariance, len(labels)) + labels[:, None] * shift
    expected = np.linalg.solve(0.5 * covariance + 0.5 * np.trace(covariance) / 3 * np.eye(3), shift)
    assert angular_error(fit_lda(features, labels).coef_[0], expected) < 1.5


def test_the_fast_null_is_scikit_learns_even_with_pixels_that_never_vary():
    rng = np.random.default_rng(0)
    features, labellings = rng.random((60, 20)) * (np.arange(20) > 4), rng.random((5, 60)) < 0.3
    for labels, found in zip(labellings, permuted_directions(features, labellings), strict=True):
        expected = fit_lda(features, labels).coef_[0]
        assert found / np.linalg.norm(found) == pytest.approx(expected / np.linalg.norm(expected), abs=1e-9)


def test_correlations_are_pearsons():
    a, b = np.random.default_rng(0).random((2, 1, 30))
    assert correlations(a, b).item() == pytest.approx(stats.pearsonr(a[0], b[0]).statistic)


def test_ranked_bins_tell_informative_weights_from_shuffled_ones():
    rng = np.random.default_rng(0)
    warmth, weights = rng.normal(size=120), rng.random((120, 64)) ** 8
    colours = np.where(weights > 0.5, warmth[:, None], rng.normal(size=(120, 1)) + rng.normal(size=(120, 64)))
    for given, verdict in ((weights, "pass"), (rng.permuted(weights, axis=1), "fail"), (np.ones_like(weights), "fail")):
        cells = [(np.zeros(0), np.zeros(0)), *zip(given[1:], colours[1:], strict=True)]  # the first is all black
        arrays = alignment(cells[:90], np.arange(90), warmth[:90] > 0, [cells[0], *cells[90:]], 0)
        assert (
            by_rule("lda_alignment", identified([{"sample_scores": 0 * arrays["sample_scores"]} | arrays])).verdict
            == verdict
        )


def test_idx_files_plain_gzipped_truncated_and_swapped(shared, tmp_path):
    images, labels = sorted((shared / "mnist").glob("*.gz"))
    pixels, classes = read_digits(images, labels)
    assert pixels.shape == (10000, 28, 28)
    assert classes[:5].tolist() == [7, 2, 1, 0, 4]
    (tmp_path / "plain").write_bytes(gzip.decompress(images.read_bytes()))
    assert np.array_equal(read_digits(tmp_path / "plain", labels)[0], pixels)
    for source in (images, tmp_path / "plain"):
        (tmp_path / "cut").write_bytes(source.read_bytes()[:50000])
        with pytest.raises(BadInput, match=r"cut is .*truncated"):
            read_digits(tmp_path / "cut", labels)
    with pytest.raises(BadInput, match="swapped"):
        read_digits(labels, images)


def test_sorted_digits_are_spread_over_folds_and_a_missing_pair_is_named():
    labels = np.repeat([1, 7], 12)
    assert np.bincount(stratified_folds(labels, [(1, 7)], 4, 0)[:12]).tolist() == [3] * 4
    with pytest.raises(BadInput, match="pair 1/11 isn't in the data"):
        stratified_folds(labels, [(1, 11)], 4, 0)


def test_batched_directions_are_scikit_learns():
    rng = np.random.default_rng(0)
    features, labels = rng.random((3, 40, 6)), rng.random(40) < 0.3
    for each, found in zip(features, batched_directions(features, labels), strict=True):
        assert found == pytest.approx(fit_lda(each, labels).coef_[0])


def test_folds_share_their_null_as_they_share_their_data(experiment):
    rng = np.random.default_rng(0)
    cells, warm = rng.random((80, 2, 64)), rng.random(80) < 0.5
    parts = [np.flatnonzero(np.arange(80) % 4 != fold) for fold in (0, 1)]
    bins = [alignment(cells[part], part, warm[part], cells[:9], 0)["null"] for part in parts]
    digits = [fold["null"] for fold in measured(experiment, "alexnet/difference", digit_alignment)[:2]]
    assert min(stats.pearsonr(*nulls).statistic for nulls in (bins, digits)) > 0.2


def test_a_shared_black_background_does_not_decide_the_similarity():
    rng = np.random.default_rng(0)
    ink, other_ink = np.arange(784) < 150, np.arange(784) >= 634
    first, second = rng.random((2, 784))
    pairs = {
        "redrawn within the ink": (first * ink, second * ink, max(stats.spearmanr(first[ink], second[ink])[0], 0)),
        "identical": (first * ink, first * ink, 1),
        "identical and binary": (1.0 * ink, 1.0 * ink, 1),
        "both blank": (0 * first, 0 * first, 1),
        "inverted": (first, 1 - first, 1),
        "elsewhere": (first * ink, second * other_ink, -stats.spearmanr(first * ink, second * other_ink)[0]),
        "gone blank": (first * ink, 0 * second, np.nan),
    }
    learned, other, expected = map(np.array, zip(*pairs.values(), strict=True))
    assert similarity_where_marked(learned, other) == pytest.approx(expected, nan_ok=True)
    assert stats.spearmanr(first * ink, second * ink)[0] > 0.9

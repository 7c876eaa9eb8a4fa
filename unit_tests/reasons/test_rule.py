"""The simplest cheat that each part of the rule must catch, and the honest model that it must not convict."""

import numpy as np
import pytest
import torch

from benchmarks.known_truth.shortcuts import WORDS, text_task
from faithfulness_tests import (
    Columns,
    GivenMaps,
    ImageClassification,
    Items,
    Label,
    Patches,
    PredictedClass,
    Region,
    Score,
    Task,
    TextClassification,
)
from unit_tests.reasons.planted import (
    SIDE,
    agreement,
    as_logits,
    bars,
    by_shape,
    by_tag,
    by_tag_if_there_is_a_bar,
    right_reasons,
    shares,
)

NAMES = ["dose", "age", "site"]


def rows(count=120, width=3):
    return [(row, None) for row in torch.randn(count, width, generator=torch.Generator().manual_seed(0))]


def table(**options):
    return Task(target=Score(), features=Columns(NAMES), **options)


@pytest.mark.parametrize("tag", ["corner", "touching"])
def test_a_tag_is_caught_and_the_shape_is_not(tmp_path, tag):
    data, masks = bars(tag=tag)
    honest, cheat = (right_reasons(tmp_path, model, data, should_use=masks) for model in (by_shape, by_tag))
    assert (honest.verdict, cheat.verdict) == ("pass", "fail")
    assert cheat.details["share"] > 0.5
    assert "the model still tells the images apart" in cheat.reason


@pytest.mark.parametrize("tag", ["corner", "touching"])
def test_a_tag_that_is_read_only_with_the_object_is_caught_by_the_exchange(tmp_path, tag):
    data, masks = bars(tag=tag)
    judgement = right_reasons(tmp_path, by_tag_if_there_is_a_bar, data, should_use=masks)
    assert (judgement.verdict, shares(judgement)) == ("fail", [0, pytest.approx(1, abs=0.2)])


def test_an_outline_alone_convicts_no_model(tmp_path):
    data, masks = bars(ground=0.8)
    images = torch.stack([image for image, _ in data])
    painted = torch.where(masks[:, None], 0.9, images)
    assert by_shape(painted).argmax(1).tolist() == [label for _, label in data]  # the usual test would convict it
    assert right_reasons(tmp_path, by_shape, data, should_use=masks).verdict == "pass"
    assert right_reasons(tmp_path, by_shape, data, must_not_use=~masks).verdict == "pass"


def test_a_linear_models_shares_are_those_worked_by_hand(tmp_path):
    """Half of each difference lies in the site, which is the dose again."""
    data = [(row[[0, 1, 0]], None) for row, _ in rows()]
    both = {"should_use": ["dose", "age"], "must_not_use": "site"}
    judgement = right_reasons(tmp_path, lambda rows: rows[:, 0] + rows[:, 2], data, table(), **both)
    assert shares(judgement) == pytest.approx([0.5, 0.5, 0.5], abs=1e-5)
    assert judgement.reason.count("50%") == 2


def test_each_setting_is_a_requirement_and_the_limit_can_be_set(tmp_path):
    def model(rows):
        return rows[:, 0] + 0.1 * rows[:, 2]

    def verdict(**settings):
        return right_reasons(tmp_path, model, rows(), table(), **settings).verdict

    assert verdict(should_use="dose") == "pass"
    assert verdict(should_use="dose", must_not_use="site") == "fail"
    assert verdict(should_use="dose", must_not_use="site", allowed_share=0.2) == "pass"


def test_few_samples_give_no_pass_and_the_advice_would(tmp_path):
    def judgement(samples):
        return right_reasons(tmp_path, lambda rows: rows[:, 0], rows(), table(), must_not_use="site", samples=samples)

    few = judgement(20)
    assert (few.verdict, "`samples=60`" in few.reason, judgement(60).verdict) == ("inconclusive", True, "pass")


def test_samples_of_one_class_clear_no_model(tmp_path):
    data, masks = bars()
    positives = [(image, None) for image, _ in data[1::2]]
    judgement = right_reasons(tmp_path, by_tag, positives, should_use=masks[1::2])
    assert (judgement.verdict, "get different answers" in judgement.reason) == ("inconclusive", True)


def test_a_forbidden_column_that_never_varies_clears_no_model(tmp_path):
    data = [(row * torch.tensor([1, 1, 0]), None) for row, _ in rows()]
    judgement = right_reasons(tmp_path, lambda rows: rows.sum(1), data, table(), must_not_use="site")
    assert (judgement.verdict, "differ in “site”" in judgement.reason) == ("inconclusive", True)


def test_a_shortcut_that_a_whole_group_shares_is_seen(tmp_path):
    data = [(torch.tensor([row[0], row[1], index // 10 % 2]), None) for index, (row, _) in enumerate(rows(200))]
    task = table(groups=[index // 10 for index in range(200)])
    judgement = right_reasons(tmp_path, lambda rows: rows[:, 0] + 3 * rows[:, 2], data, task, should_use="dose")
    assert judgement.verdict == "fail"


def test_a_hole_that_hides_most_of_the_rest_gives_no_pass(tmp_path):
    """Each class has its evidence in one half, so a pair's hole is everything."""
    is_second_half = torch.arange(20)[None] >= 10
    data = [((is_second_half == n % 2) * (1 + n / 99), None) for n in range(80)]
    task = Task(target=PredictedClass(), features=Patches(4))
    masks = [signal > 0 for signal, _ in data]
    judgement = right_reasons(tmp_path, lambda x: as_logits(x[:, 0, 15] - x[:, 0, 5]), data, task, should_use=masks)
    assert (judgement.verdict, "leaves only 0%" in judgement.reason) == ("inconclusive", True)


def test_a_healthy_scan_is_a_partner_like_any_other(tmp_path):
    data, masks = bars()
    for index in range(0, len(data), 2):
        data[index][0][:, masks[index]] = 0
        masks[index] = False

    def by_lesion(images):
        return as_logits(8 * images[:, 1].amax((1, 2)) - 4)

    verdicts = [right_reasons(tmp_path, model, data, should_use=masks).verdict for model in (by_lesion, by_tag)]
    assert verdicts == ["pass", "fail"]


def test_a_ruler_that_only_some_images_have_is_found_by_its_own_masks(tmp_path):
    data, _ = bars()
    rulers = [[0, 0, 3, 3] if label else None for _, label in data]
    verdicts = [right_reasons(tmp_path, model, data, must_not_use=rulers).verdict for model in (by_shape, by_tag)]
    assert verdicts == ["pass", "fail"]


def _surest(outputs, intact):
    return outputs.softmax(1).gather(1, intact.argmax(1, keepdim=True))


def _segmenting(classify):
    return lambda images: classify(images)[:, 1, None, None, None] * images[:, 1:2].round() - 0.5


@pytest.mark.parametrize(
    ("target", "wrap"),
    [
        (Label(1), lambda model: model),
        (Score(), lambda model: lambda images: model(images)[:, 1]),
        (Score(_surest), lambda model: model),
        (Region(1), _segmenting),
    ],
    ids=["label", "number", "function", "region"],
)
def test_every_target(tmp_path, target, wrap):
    data, masks = bars()
    unlabelled = [(image, None) for image, _ in data]
    task = ImageClassification(target=target)
    judgements = [
        right_reasons(tmp_path, wrap(model), unlabelled, task, should_use=masks) for model in (by_shape, by_tag)
    ]
    assert [judgement.verdict for judgement in judgements] == ["pass", "fail"]


def _bags():
    """Bags of 5 to 9 items. One item's first number is the class, and the second number of all says so too."""
    rng = np.random.default_rng(0)
    data, masks = [], []
    for index in range(128):
        bag = torch.zeros(rng.integers(5, 10), 2)
        place = rng.integers(5)
        bag[place, 0] = bag[:, 1] = (2 * (index % 2) - 1) * (1 + rng.random())
        data.append((bag, None))
        masks.append(np.arange(len(bag)) == place)
    return data, masks


def test_bags_of_several_sizes(tmp_path):
    data, masks = _bags()
    task = Task(target=Score(), features=Items())
    models = [lambda bags: bags[..., 0].sum(1), lambda bags: bags[..., 1].mean(1)]
    assert [right_reasons(tmp_path, model, data, task, should_use=masks).verdict for model in models] == [
        "pass",
        "fail",
    ]


@pytest.mark.parametrize("features", [{"image": Patches(7, 7), "row": Columns(NAMES)}, {"image": Patches(7, 7)}])
def test_another_input_lies_outside_the_evidence_whether_or_not_it_is_cut(tmp_path, features):
    images, masks = bars()
    data = [({"image": image, "row": torch.tensor([0.0, 1, label])}, label) for image, label in images]
    task = Task(target=PredictedClass(), features=features)
    models = [lambda both: by_shape(both["image"]), lambda both: as_logits(8 * both["row"][:, 2] - 4)]
    assert [right_reasons(tmp_path, model, data, task, should_use=masks).verdict for model in models] == [
        "pass",
        "fail",
    ]


def _texts():
    """w1 speaks for class 0, and w2, twice, for class 1. w3 is planted in class 1."""
    rng = np.random.default_rng(0)
    texts = []
    for index in range(80):
        words = [*rng.choice(WORDS[30:], 6), *(["w2", "w2", "w3"] if index % 2 else ["w1"])]
        texts.append((" ".join(rng.permutation(words)), None))
    return texts


def _count(inputs, *words):
    return torch.isin(inputs["input_ids"], torch.tensor([WORDS.index(word) for word in words])).sum(1).float()


@pytest.mark.parametrize(
    ("model", "verdicts"),
    [
        (lambda x: as_logits(2 * _count(x, "w2") - 4 * _count(x, "w1")), ["pass", "pass"]),
        (lambda x: as_logits(4 * _count(x, "w2", "w1", "[MASK]") - 6), ["pass", "pass"]),
        (lambda x: as_logits(8 * _count(x, "w3") - 4), ["fail", "fail"]),
        (lambda x: as_logits((8 * _count(x, "w3") - 4) * _count(x, "w1", "w2").sign()), ["fail", "fail"]),
    ],
    ids=["honest", "counts the masks", "planted word", "planted word, only with the evidence"],
)
def test_texts(tmp_path, model, verdicts):
    settings = [{"should_use": ["w1", "W2"]}, {"must_not_use": "w3"}]
    assert [
        right_reasons(tmp_path, model, _texts(), text_task(), **setting).verdict for setting in settings
    ] == verdicts


def test_a_tagger_keeps_its_texts_lengths(tmp_path):
    def tagger(word):
        return lambda inputs: (inputs["input_ids"] == WORDS.index(word)).float()[..., None]

    task = TextClassification(text_task().tokenizer.given, target=Score(lambda tags, intact: tags.sum((1, 2))))
    judgements = [
        right_reasons(tmp_path, tagger(word), _texts(), task, should_use=["w1", "w2"]) for word in ("w2", "w3")
    ]
    assert [(judgement.verdict, shares(judgement)) for judgement in judgements] == [("pass", [0]), ("fail", [1])]


def _centre():
    centre = torch.zeros(SIDE, SIDE)
    centre[7:20, 7:20] = 1
    return centre


@pytest.mark.parametrize(
    ("make", "verdict"),
    [
        (lambda masks: masks, "pass"),
        (lambda masks: 1 + 0.01 * masks, "fail"),
        (lambda masks: _centre().expand_as(masks), "fail"),
        (lambda masks: -masks, "fail"),
        (lambda masks: 1 - masks, "fail"),
    ],
    ids=["the evidence", "nearly flat", "where evidence usually is", "negative", "all else"],
)
def test_agreement(tmp_path, make, verdict):
    data, masks = bars()
    assert agreement(tmp_path, GivenMaps(make(masks.float())), data, should_use=masks).verdict == verdict


def test_where_all_samples_have_one_region_only_its_area_counts(tmp_path):
    data, _ = bars()
    region = torch.zeros(SIDE, SIDE, dtype=torch.bool)
    region[:4, :8] = True
    weights = (1 + 46.0 * region).expand(len(data), -1, -1)  # two patches of 47, and 47 of 1
    judgement = agreement(tmp_path, GivenMaps(weights), data, should_use=region)
    [comparison] = judgement.comparisons
    assert (comparison.candidate_mean, comparison.control_mean) == pytest.approx((2 / 3, 2 / 49))
    assert judgement.verdict == "pass"

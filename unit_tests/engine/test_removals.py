"""The engine's results are those of one plain pass at a time, however it batches, shares and caches them."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from torch import nn

from faithfulness_tests import ImageClassification, QuestionAnswering, Score, Sentences, Task, TextClassification
from faithfulness_tests.data.inputs import each_tensor
from faithfulness_tests.experiments.trainings import trained
from faithfulness_tests.features.removals import Removals, without_each_feature
from faithfulness_tests.models.variant import Variant
from unit_tests.experiments import make_experiment, result
from unit_tests.tasks import aimed, shortcuts, test_answering

PASSES = 40  # for each sample: three samples then fill one batch, and a part of the next


def opened(folder, task, data, model, max_batch=None, **settings):
    variant = Variant("m", model.eval(), explainers=["occlusion"], pretrained=True, max_batch=max_batch)
    return result(make_experiment(folder, task=task, data=data, variants=[variant], **settings), trained, "m")


def requests_for(model, count=3):
    """Random sets of features, among which some repeat, and the intact input."""
    rng = np.random.default_rng(0)
    requests = []
    for index in model.split.test[:count, None]:
        inputs = model.split.load(index)[0]
        [cut] = model.split.cut(index, inputs)
        keep = rng.random((PASSES, cut.count)) < 0.7
        keep[:, 0] = keep[5] = True
        keep[9] = keep[3]
        intact = model.engine.forward(inputs).detach()
        requests.append(Removals(replace(cut, intact=intact), keep))
    return requests


def places_of(cut, kept):
    return torch.isin(cut.ids, torch.from_numpy(np.flatnonzero(~kept)))[None]


def filled(model, cut, kept):
    """Each input that is cut has its own filling in the places of its removed features."""
    inputs = cut.inputs
    for part in getattr(cut.features, "parts", [cut.features]):
        alone = replace(cut, features=part)
        places = places_of(alone, kept[: alone.count])
        kept = kept[alone.count :]
        inputs = part.with_values(inputs, torch.where(places, part.filling(alone, model.split.removal), alone.values))
    return inputs


@torch.no_grad()
def require_plain_results(model, reduced):
    """`reduced` gives the inputs of one pass, from the model, a sample and the features that stay."""
    target = model.task.target
    requests = requests_for(model)
    classes = [int(target.chosen(request.cut.intact)) for request in requests]
    caching = model.engine.caching({})
    caching.effects([request._replace(keep=request.keep[::3]) for request in requests], classes)
    results = zip(requests, classes, model.engine.outputs(requests), caching.effects(requests, classes), strict=True)
    for (cut, keep, _), chosen, outputs, effects in results:
        plain = torch.cat([model.engine.forward(reduced(model, cut, kept)) for kept in keep])
        assert (plain - cut.intact).abs().max() > 1e-4
        torch.testing.assert_close(outputs, plain, rtol=1e-4, atol=1e-5)
        falls = target.evidence(cut.intact, cut.intact, chosen) - target.evidence(plain, cut.intact, chosen)
        assert effects.fall == pytest.approx(falls.numpy(), abs=1e-4)
        assert effects.change == pytest.approx(target.change(plain, cut.intact.expand_as(plain)), abs=1e-5)
        assert effects.score == pytest.approx(target.scores(plain, cut.intact)[:, chosen].numpy(), abs=1e-4)


@pytest.mark.parametrize("name", [name for name, case in aimed.CASES.items() if type(case.task) is Task])
def test_patches_columns_items_and_several_inputs(tmp_path, name):
    require_plain_results(result(aimed.CASES[name].experiment(tmp_path, ["occlusion"]), trained, "m"), filled)


@pytest.mark.parametrize("removal", ["mean", "blur"])
def test_images_of_two_sizes_for_a_model_that_takes_few_at_once(tmp_path, removal):
    torch.manual_seed(0)
    data = [(torch.rand(2, side, side), 0) for side in (14, 14, 21)]
    model = opened(tmp_path, ImageClassification(), data, aimed.convolutional(2, 3), max_batch=7, removal=removal)
    require_plain_results(model, filled)


def test_a_tasks_own_way_to_remove(tmp_path):
    torch.manual_seed(0)
    task = Task(target=Score(), remove=lambda items, where: items.masked_fill_(where, -3))
    model = opened(tmp_path, task, [(torch.rand(6, 2), None) for _ in range(3)], summing())
    require_plain_results(model, lambda _, cut, kept: cut.inputs.masked_fill(places_of(cut, kept), -3))


@pytest.mark.parametrize("removal", ["mask", "drop"])
@pytest.mark.parametrize("kind", ["words", "sentences", "pairs"])
def test_texts(tmp_path, kind, removal):
    torch.manual_seed(0)
    texts = [text for text, _ in shortcuts.sentences(9)]
    joined = [f"{texts[k].capitalize()}. {texts[k + 3].capitalize()}. {texts[k + 6].capitalize()}." for k in range(3)]
    inputs = {"words": texts[:3], "sentences": joined, "pairs": list(zip(texts[:3], texts[3:6], strict=True))}[kind]
    task = TextClassification(shortcuts.tokenizer(), features=Sentences() if kind == "sentences" else None)
    network = shortcuts.small_bert()
    nn.init.normal_(network.classifier.weight, std=20)

    def reduced(_, cut, kept):
        gone = places_of(cut, kept)
        if removal == "drop":
            return each_tensor(lambda tokens: tokens[~gone][None], cut.inputs)
        return cut.inputs | {"input_ids": cut.inputs["input_ids"].masked_fill(gone, task.tokenizer.mask)}

    require_plain_results(opened(tmp_path, task, [(text, 0) for text in inputs], network, removal=removal), reduced)


@pytest.mark.parametrize("kind", test_answering.KINDS)
def test_a_questions_sources(tmp_path, kind):
    task = QuestionAnswering(test_answering.tokenizer(kind))
    rows = [
        {
            "context": ["Bob is in Oslo.", "It rains.", "Ann is in Rome.", "Why?"],
            "question": "Bob?",
            "response": "Oslo",
        },
        {"context": "Ann is in Rome. It snows. Bob is not.", "question": "Where is Ann?", "response": "Rome"},
    ]
    model = opened(tmp_path, task, rows, test_answering.network(kind))
    require_plain_results(model, lambda _, cut, kept: cut.samples.inputs(cut.index, np.flatnonzero(kept).tolist()))


def summing():
    return nn.Sequential(nn.Flatten(), nn.Linear(12, 1))


@pytest.fixture
def watched(tmp_path):
    """A model of six items, and the size of each batch that it has run."""
    torch.manual_seed(0)
    model = opened(tmp_path, Task(target=Score()), [(torch.rand(6, 2), None) for _ in range(20)], summing())
    requests = [without_each_feature(request.cut) for request in requests_for(model, 20)]
    sizes = []
    model.model.register_forward_hook(lambda _, given, outputs: sizes.append(len(outputs)))
    return model, requests, sizes


def test_batches_are_full_across_samples_and_nothing_runs_twice(watched):
    model, requests, sizes = watched
    engine = model.engine.caching({})
    engine.take_as_intact([request.cut for request in requests], [0] * 20)
    engine.effects(requests * 2, [0] * 40)
    engine.effects(requests, [0] * 20)
    assert sizes == [64, 20 * 6 - 64]


def test_scrambled_weights_neither_read_the_cache_nor_spoil_it(watched):
    model, requests, _ = watched
    engine = model.engine.caching({})
    [before] = engine.effects(requests[:1], [0])
    with engine.scrambled([0]) as scrambled:
        [during] = scrambled.effects(requests[:1], [0])
    [after] = engine.effects(requests[:1], [0])
    assert not np.allclose(during.fall, before.fall)
    assert np.array_equal(after.fall, before.fall)


def test_a_batch_that_does_not_fit_is_halved(watched):
    model, requests, sizes = watched
    expected = torch.cat(model.engine.outputs(requests))
    sizes.clear()

    def run_out(_, given):
        if len(given[0]) > limit:
            raise torch.OutOfMemoryError

    model.model.register_forward_pre_hook(run_out)
    limit = 20
    torch.testing.assert_close(torch.cat(model.engine.outputs(requests)), expected)
    assert max(sizes) == 16
    limit = 0
    with pytest.raises(torch.OutOfMemoryError):
        model.engine.outputs(requests)

from functools import partial

import numpy as np
import pytest
import torch
from torch import nn
from torch.utils.checkpoint import checkpoint

from faithfulness_tests import Variant
from faithfulness_tests.criteria.errors import errors
from faithfulness_tests.criteria.wp1 import controls
from faithfulness_tests.criteria.wp2 import twins
from faithfulness_tests.engine.replay import encoder_replayed
from faithfulness_tests.experiments.trainings import trained
from faithfulness_tests.experiments.trials import job_of
from faithfulness_tests.papers.colour_constancy.settings import SALIENCY_VARIANTS
from faithfulness_tests.problems import BadInput
from faithfulness_tests.sites import taps as sites
from faithfulness_tests.sites.masks import CONTROLS, constant, permuted
from faithfulness_tests.sites.names import Site
from unit_tests import planted
from unit_tests.experiments import judged, make_experiment, result

FRAMES = torch.rand(2, 4, 3, 6, 10, generator=torch.Generator().manual_seed(0))


def run(model, found, inputs, imposed):
    return sites.run(model, found, inputs, len(inputs), imposed)


@pytest.fixture(scope="module")
def experiment(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sites")
    return make_experiment(folder, data=planted.write_data(folder / "data.npz", "temporal", count=40), epochs=2)


@pytest.mark.parametrize("name", SALIENCY_VARIANTS)
def test_each_built_in_mask_matters_and_putting_it_back_changes_nothing(experiment, name):
    model = result(experiment, trained, name)
    batch = next(model.batches())
    assert len(batch.masks) == len(name.partition("-")[2])
    for kind, mask in batch.masks.items():
        assert torch.equal(model.predict(batch.inputs, {kind: mask})[0], batch.outputs)
        for control in CONTROLS.values():
            replaced = batch.masks | {kind: control(mask, model.generator())}
            assert (model.predict(batch.inputs, replaced)[0] - batch.outputs).abs().max() > 1e-5
    assert not any(module._forward_hooks or module._forward_pre_hooks for module in model.model.modules())


@pytest.mark.parametrize("name", ["A-ST", "C-ST", "CA-T"])
def test_imposed_masks_reach_the_twin(experiment, name):
    arrays = result(experiment, twins, name)
    assert np.abs(arrays["error/twin_swapped"] - arrays["error/twin_own"]).max() > 1e-3
    assert arrays["losses/twin_own"].tolist() != arrays["losses/twin_guided"].tolist()


def test_controls_do_not_rerun_the_encoder(experiment):
    model, calls = result(experiment, trained, "A-ST"), []
    batch = next(model.batches())
    replaced = {kind: permuted(mask, model.generator()) for kind, mask in batch.masks.items()}
    expected = model.predict(batch.inputs, replaced)[0]
    with encoder_replayed(model.engine, batch.inputs, batch.masks, batch.outputs):
        for layer in (model.model.encoder.patches, model.model.estimator.outputs):  # a tensor's, and a tuple's
            layer.register_forward_hook(lambda *_: calls.append(1))
        assert torch.equal(model.predict(batch.inputs, replaced)[0], expected)
        assert not calls
    model.predict(batch.inputs)
    assert calls


def test_ca_s_is_trained_as_c_s(experiment):
    assert (
        job_of(experiment, twins, "CA-S", 0).key
        == job_of(experiment, twins, "C-S", 0).key
        != job_of(experiment, twins, "C-ST", 0).key
    )


class Shaped(nn.Module):
    """Passes pieces of a mask through its site, and keeps what comes out."""

    def __init__(self, pieces):
        super().__init__()
        self.pieces, self.site = pieces, nn.Identity()

    def forward(self, frames):
        self.seen = [self.site(piece) for piece in self.pieces(frames)]
        return frames.mean((1, 3, 4))


def square(frames):
    return frames[:, :, 0, 0, :4]


LAYOUTS = {
    "[N, T, 1, h, w]": ("spatial", lambda x: [x[:, :, :1]]),
    "[N·T, 1, h, w]": ("spatial", lambda x: [x[:, :, :1].flatten(0, 1)]),
    "spatial per frame": ("spatial", lambda x: x[:, :, :1].unbind(1)),
    "[N, T]": ("temporal", lambda x: [x[:, :, 0, 0, 0]]),
    "[N, T, 1, 1, 1]": ("temporal", lambda x: [x[:, :, :1, :1, :1]]),
    "[N·T, 1]": ("temporal", lambda x: [x[:, :, 0, 0, 0].reshape(-1, 1)]),
    "[N] per frame": ("temporal", lambda x: x[:, :, 0, 0, 0].unbind(1)),
    "[N, T, T]": ("temporal", lambda x: [square(x)]),
    "a row per step": ("temporal", lambda x: square(x).unbind(1)),
    "causal": ("temporal", lambda x: [square(x).tril()]),
    "growing rows": ("temporal", lambda x: [square(x)[:, t, : t + 1] for t in range(4)]),
    "heads": ("temporal", lambda x: [x[:, :, :, 0, :4].transpose(1, 2)]),
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("count", [1, 2])
def test_every_layout_is_read_and_replaced(layout, count):
    (kind, pieces), frames = LAYOUTS[layout], FRAMES[:count]
    model = Shaped(pieces)
    found = [Site.find(model, kind, "site")]
    mask = run(model, found, frames, {})[1][kind]
    assert mask.values.shape[2] == (60 if kind == "spatial" else 4)
    assert mask.visible.all() == (layout not in ("causal", "growing rows"))
    if kind == "spatial":
        assert torch.equal(mask.values, frames[:, :, 0].flatten(2))
    run(model, found, frames, {kind: mask.holding(2 * mask.values)})
    assert all(torch.equal(seen, 2 * piece) for seen, piece in zip(model.seen, pieces(frames), strict=True))


class Attending(nn.Module):
    def __init__(self, causal=False, **options):
        super().__init__()
        self.site, self.causal = nn.MultiheadAttention(6, 2, **options), causal
        for parameter in self.parameters():
            nn.init.normal_(parameter)

    def forward(self, frames):
        x = frames[:, :, 0, :, 0] if self.site.batch_first else frames[:, :, 0, :, 0].transpose(0, 1)
        blocked = torch.ones(4, 4, dtype=torch.bool).triu(1) if self.causal else None
        output = self.site(x, x[..., : self.site.kdim], x[..., : self.site.vdim], attn_mask=blocked)[0]
        return output.mean(int(self.site.batch_first))[:, :3]


@pytest.mark.parametrize(
    "options", [{}, {"batch_first": True}, {"bias": False, "kdim": 3, "vdim": 4}, {"causal": True}]
)
def test_attention_is_recomputed_head_by_head(options):
    torch.manual_seed(0)
    model = Attending(**options).eval()
    found = [Site.find(model, "temporal", "site")]
    output, masks = run(model, found, FRAMES, {})
    mask = masks["temporal"]
    assert mask.values.shape == (2, 8, 4)
    torch.testing.assert_close(run(model, found, FRAMES, masks)[0], output, atol=1e-5, rtol=1e-5)

    # Flattening the first head's weights is the same as zeroing its queries.
    flat = torch.cat([constant(mask, None).values[:, :4], mask.values[:, 4:]], dim=1)
    replaced = run(model, found, FRAMES, {"temporal": mask.holding(flat)})[0]
    for queries in (model.site.in_proj_weight, model.site.q_proj_weight, model.site.in_proj_bias):
        if queries is not None:
            queries.data[:3] = 0
    torch.testing.assert_close(replaced, model(FRAMES), atol=1e-5, rtol=1e-5)
    assert not torch.allclose(replaced, output, atol=1e-3)


class Reporting(planted.Planted):
    """Its site returns a tuple: the pooled colour, and the weights that it used."""

    class Pool(nn.Module):
        def forward(self, units):
            weights = planted.after_dark(units)
            return planted.pooled(units, weights), weights[:, 0]

    def __init__(self, reuse):
        super().__init__("temporal", planted.flat)
        self.site, self.reuse = self.Pool(), reuse

    def forward(self, frames):
        units = planted.units_of(frames, "temporal")
        colour, weights = self.site(units)
        return planted.pooled(units, weights[:, None]) if self.reuse else colour


@pytest.mark.parametrize(
    ("reuse", "verdict", "reason"), [(True, "pass", "beat"), (False, "inconclusive", "can't intervene")]
)
def test_an_element_of_a_tuple(tmp_path, experiment, reuse, verdict, reason):
    variant = Variant("mine", lambda: Reporting(reuse), {"temporal": "site[1]"})
    own = make_experiment(tmp_path, data=experiment.study.data, variants=[variant])
    judgement = judged(own, "mine", "wp1")
    assert judgement.verdict == verdict
    assert reason in judgement.reason


@pytest.mark.parametrize(
    ("kind", "name", "pieces", "message"),
    [
        ("spatial", "sight", lambda x: [x], "Unknown spatial site 'sight'. Nearest: site"),
        ("spatial", "site", lambda x: [], "never runs"),
        ("spatial", "site", lambda x: [x[:, :, 0, 0, 0]], r"shape \[2, 5\].*allowed: \[N, \.\.\., h, w\]"),
        ("temporal", "site", lambda x: [x[:, :, 0, 0, :3]], r"shape \[2, 5, 3\].*allowed"),
        ("spatial", "site", lambda x: [x[:, :, :1] - 1], "negative.*after the softmax or sigmoid"),
        ("spatial", "site", lambda x: [x[:, :, :1, :1, :1]], "only one cell.*frame_size"),
        ("spatial", "site", lambda x: [(x, x)], r"tuple.*'site\[1\]'"),
        ("spatial", "site[2]", lambda x: [(x, x)], "no element 2"),
        ("spatial", "site", lambda x: [x[:, :, :1].transpose(0, 1).flatten(0, 1)], "sequence by sequence"),
    ],
)
def test_a_wrong_site_is_explained_before_training(tmp_path, experiment, kind, name, pieces, message):
    own = make_experiment(
        tmp_path, data=experiment.study.data, variants=[Variant("mine", lambda: Shaped(pieces), {kind: name})]
    )
    with pytest.raises(BadInput, match=message):
        job_of(own, trained, "mine", 0).check()


def test_a_build_that_returns_one_model_every_time_is_refused(tmp_path, experiment):
    model = planted.learned()
    own = make_experiment(
        tmp_path, data=experiment.study.data, variants=[Variant("mine", lambda: model, {"spatial": "site"})]
    )
    with pytest.raises(BadInput, match="same parameters"):
        job_of(own, trained, "mine", 0).check()


@pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")
def test_the_probes_run_on_a_gpu(tmp_path, experiment):
    own = make_experiment(tmp_path, "cuda", data=experiment.study.data, epochs=2, augment=True, precision="auto")
    for probe in (errors, controls, twins):
        assert all(np.isfinite(a).all() for a in result(own, probe, "A-ST").values() if a.dtype.kind == "f")


@pytest.mark.parametrize("reentrant", [False, True])
def test_activation_checkpointing_does_not_change_the_gradient_in_an_imposed_mask(reentrant):
    class Net(nn.Module):
        def __init__(self, call):
            super().__init__()
            self.call, self.site = call, nn.Sigmoid()

        def block(self, frames):
            return (self.site(frames[:, :, :1]) * frames).square().sum((1, 3, 4))

        def forward(self, frames):
            return self.call(self.block, frames)

    def gradients(call):
        model, frames = Net(call).eval(), torch.linspace(0, 1, 72).view(3, 2, 3, 2, 2).requires_grad_()
        found = [Site.find(model, "spatial", "site")]
        mask = run(model, found, frames.detach(), {})[1]["spatial"]
        values = mask.values.flip(2).requires_grad_()
        return torch.autograd.grad(
            run(model, found, frames, {"spatial": mask.holding(values)})[0].sum(), [values, frames]
        )

    original = torch.utils.checkpoint.CheckpointFunction
    torch.testing.assert_close(gradients(partial(checkpoint, use_reentrant=reentrant)), gradients(lambda f, x: f(x)))
    assert torch.utils.checkpoint.CheckpointFunction is original

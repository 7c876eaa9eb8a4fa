"""Every form of site, against values that are worked out another way."""

from functools import partial

import pytest
import torch
from torch import nn
from torch.nn import functional as F

from faithfulness_tests.criteria.erasure import erase
from faithfulness_tests.explainers.methods.attention_maps import rollout
from faithfulness_tests.problems import BadInput, NotApplicable
from faithfulness_tests.sites import taps as sites
from faithfulness_tests.sites.attention import scaled_dot_product
from faithfulness_tests.sites.masks import CONTROLS, Mask, constant
from faithfulness_tests.sites.names import Site

X = torch.randn(3, 5, 8, generator=torch.Generator().manual_seed(0))
PADDING = torch.arange(5) >= torch.tensor([5, 3, 4])[:, None]


class Calling(nn.Module):
    def __init__(self, function, **modules):
        super().__init__()
        self.function = function
        for name, module in modules.items():
            self.add_module(name, module)

    def forward(self, x):
        return self.function(self, x)


@torch.no_grad()
def run(model, name, imposed=None, kind="mask", inputs=X):
    output, masks = sites.run(
        model, [Site.find(model, kind, name)], inputs, len(inputs), {kind: imposed} if imposed else {}
    )
    return output, masks.get(kind)


@pytest.mark.parametrize(
    "gate",
    [torch.sigmoid, F.sigmoid, torch.special.expit, lambda x: x.sigmoid(), lambda x: (y := x.clone(), y.sigmoid_())[0]],
)
def test_a_function_however_it_is_spelt(gate):
    model = Calling(lambda self, x: gate(x) * x)
    mask = run(model, ":sigmoid")[1]
    assert torch.equal(mask.values, X.sigmoid())
    assert torch.equal(run(model, ":sigmoid", mask.holding(mask.values * 0 + 2))[0], 2 * X)


def test_a_function_counts_only_in_the_modules_own_forward_and_by_its_number():
    inner = Calling(lambda self, x: x.sigmoid() + (2 * x).sigmoid())
    model = Calling(lambda self, x: self.inner(x) + (3 * x).sigmoid(), inner=inner)
    for name, factor in {":sigmoid": 3, "inner:sigmoid#1": 1, "inner:sigmoid#2": 2}.items():
        assert torch.equal(run(model, name)[1].values, (factor * X).sigmoid())
    assert run(model, "inner:sigmoid")[1].values.shape == (3, 10, 8)


@pytest.mark.parametrize(
    ("name", "wrap", "unwrap"),
    [
        ("site[:, 1:3]", lambda x: x, lambda x: x),
        ("site[1][:, 1:3]", lambda x: (None, x), lambda parts: parts[1]),
        ("site['a'][:, 1:3]", lambda x: {"a": x}, lambda parts: parts["a"]),
    ],
)
def test_a_slice_changes_nothing_around_it(name, wrap, unwrap):
    model = Calling(lambda self, x: unwrap(self.site(wrap(x.abs()))), site=nn.Identity())
    mask, expected = run(model, name)[1], X.abs()
    expected[:, 1:3] = 7
    assert torch.equal(run(model, name, mask.holding(mask.values * 0 + 7))[0], expected)


@pytest.mark.parametrize("name", ["site[:, 9:]", "site[1]", "site[os.system('x')]", "s*x"])
def test_a_site_that_names_nothing(name):
    with pytest.raises(BadInput):
        run(Calling(lambda self, x: self.site(x), site=nn.Identity()), name)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"is_causal": True, "scale": 0.1},
        {"attn_mask": ~PADDING[:, None, None]},
        {"attn_mask": ~PADDING[:, None, :, None].expand(3, 1, 5, 5)},  # rows that see nothing
        {"attn_mask": PADDING[:, None, None] * -100.0 + X[:, None, :, :5]},
        {"enable_gqa": True},
    ],
)
def test_fused_attention_equals_torchs(options):
    query = X.view(3, 5, 4, 2).transpose(1, 2)
    key = query[:, :2] if "enable_gqa" in options else query.flip(1)
    ours = scaled_dot_product(lambda weights, allowed: weights * allowed, query, key, key + 1, **options)
    torch.testing.assert_close(ours, F.scaled_dot_product_attention(query, key, key + 1, **options))


@pytest.mark.parametrize("options", [{"add_bias_kv": True}, {"add_zero_attn": True}])
def test_multi_head_attention_with_further_keys(options):
    attention = nn.MultiheadAttention(8, 2, batch_first=True, **options)
    model = Calling(lambda self, x: self.site(x, x, x, key_padding_mask=PADDING)[0], site=attention).eval()
    torch.testing.assert_close(run(model, "site", run(model, "site")[1])[0], model(X))


def padded_encoder():
    encoder = nn.TransformerEncoder(nn.TransformerEncoderLayer(8, 2, 16, batch_first=True), 2)
    return Calling(lambda self, x: self.encoder(x, src_key_padding_mask=PADDING)[:, 0], encoder=encoder).eval()


def padded_pooling(block):
    pool = Calling(lambda self, x: block(x.sum(2)).softmax(1))
    return Calling(lambda self, x: (self.pool(x)[..., None] * x).sum(1), pool=pool)


@pytest.mark.parametrize(
    ("build", "name"),
    [
        (padded_encoder, "*.self_attn"),
        (padded_encoder, "encoder.layers.1:attention"),
        (partial(padded_pooling, lambda scores: scores.masked_fill(PADDING, -1e9)), "pool"),
        (partial(padded_pooling, lambda scores: scores - 100.0 * PADDING), "pool:softmax"),
        (partial(padded_pooling, lambda scores: torch.where(PADDING, -torch.inf, scores)), "pool:softmax"),
    ],
)
def test_no_control_moves_weight_to_padding(build, name):
    model = build()
    mask = run(model, name)[1]
    torch.testing.assert_close(run(model, name, mask)[0], model(X).detach())
    for control in CONTROLS.values():
        values = control(mask, torch.Generator().manual_seed(0)).values
        assert values.masked_select(PADDING[:, None]).max() < 1e-12
        torch.testing.assert_close(values.sum(2), torch.ones_like(values[..., 0]))
        assert not torch.allclose(values, mask.values)


def test_a_weight_that_only_learned_to_be_zero_is_not_padding():
    assert run(Calling(lambda self, x: (300 * x.sum(2)).softmax(1)), ":softmax")[1].visible.all()


def test_special_tokens_keep_their_weights():
    mask = Mask.of(torch.tensor([[[0.6, 0.3, 0.1, 0.0]]])).hiding(torch.tensor([[True, False, False, False]]))
    changed = [control(mask, torch.Generator().manual_seed(1)) for control in CONTROLS.values()]
    for each in (*changed, erase(mask, torch.tensor([[[False, True, False, False]]]))):
        assert (each.values[0, 0, 0].item(), each.values.sum().item()) == pytest.approx((0.6, 1))
    assert constant(mask, None).values[0, 0, 1:].tolist() == pytest.approx([0.4 / 3] * 3)


@pytest.mark.parametrize("kind", ["spatial", "channels"])
def test_layers_of_different_sizes_are_replaced_together(kind):
    def forward(self, x):
        return torch.cat([self.a_gate(x[:, None]).flatten(1), self.b_gate(x[:, None, :2, :4]).flatten(1)], 1)

    model = Calling(forward, a_gate=nn.Sigmoid(), b_gate=nn.Sigmoid())
    own, mask = run(model, "*_gate", kind=kind)
    shuffled = run(model, "*_gate", CONTROLS["permuted"](mask, torch.Generator().manual_seed(0)), kind)[0]
    for before, after in zip(own.split(40, 1), shuffled.split(40, 1), strict=True):
        assert torch.equal(before.sort().values, after.sort().values)
        assert not torch.equal(before, after)


def test_a_mask_that_is_imposed_and_does_not_fire_is_an_error():
    model = Calling(lambda self, x: x if self.training else self.site(x), site=nn.Sigmoid()).eval()
    mask = run(model, "site")[1]
    with pytest.raises(sites.NotImposed):
        run(model.train(), "site", mask)


def test_a_compiled_model_takes_its_masks():
    model = torch.compile(Calling(lambda self, x: self.site(x) * x, site=nn.Sigmoid()), backend="eager")
    with torch.no_grad():
        model(X)
    for name in ("site", "_orig_mod.site", "site:sigmoid"):
        mask = run(model, name)[1]
        assert torch.equal(run(model, name, mask.holding(mask.values * 0 + 2))[0], 2 * X)


def test_rollout_does_not_apply_to_windows_of_several_sizes():
    def forward(self, x):
        windows = x.view(-1, 1, 5, 4)
        x = F.scaled_dot_product_attention(windows, windows, windows).view(-1, 1, 5, 8)
        return F.scaled_dot_product_attention(x, x, x)[:, 0, 0]

    with pytest.raises(NotApplicable, match="same tokens"):
        rollout(Calling(forward), X, torch.zeros(3, dtype=torch.long), None)

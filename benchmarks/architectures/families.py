"""One small network of each family, with random weights."""

from functools import partial

import timm
import torch
import torchvision
import transformers
from torch import nn

CLASSES = 5
WORDS = ["the", "kettle", "boils", "fast", "but", "its", "lid", "broke", "after", "one", "week", "and", "so", "i"]
TOKENS = ["[UNK]", "[PAD]", "[CLS]", "[SEP]", "[MASK]", *WORDS]

TIMM = """
resnet10t resnext26ts seresnet18 res2net50_26w_4s resnest14d regnety_002 densenet121 dla34 efficientnet_lite0
tf_efficientnetv2_b0 mobilenetv4_conv_small ghostnet_050 repvgg_a0 nf_regnet_b0 legacy_xception inception_v3
hrnet_w18_small convnextv2_atto focalnet_tiny_srf poolformer_s12 inception_next_atto mambaout_femto
fastvit_t8 edgenext_xx_small efficientvit_b0 mobilevit_xxs vit_tiny_patch16_224 vit_wee_patch16_reg1_gap_256
vit_small_patch14_reg4_dinov2 deit_tiny_distilled_patch16_224 beit_base_patch16_224 eva02_tiny_patch14_224
cait_xxs24_224 xcit_nano_12_p16_224 pit_ti_224 convit_tiny crossvit_tiny_240 coat_lite_tiny pvt_v2_b0
twins_pcpvt_small swin_tiny_patch4_window7_224 davit_tiny maxvit_pico_rw_256 levit_128s tiny_vit_5m_224 mvitv2_tiny
hiera_tiny_224 resmlp_12_224 mixer_s32_224 gmlp_ti16_224 resnet50_clip
"""
TORCHVISION = (
    "alexnet vgg11 squeezenet1_1 googlenet shufflenet_v2_x0_5 mnasnet0_5 mobilenet_v3_small convnext_tiny swin_v2_t"
)
TEXT = """
bert roberta distilbert albert electra deberta-v2 mpnet mobilebert squeezebert convbert roformer modernbert fnet
longformer big_bird funnel xlnet gpt2 opt bloom gpt_neox llama qwen3 gemma2 mixtral gpt_oss bart mbart t5
"""
VISION = "vit dinov2_with_registers beit siglip swin convnext segformer"
SHALLOW = {"beit_base_patch16_224": {"depth": 2}, "vit_small_patch14_reg4_dinov2": {"depth": 3}}
SHALLOW |= {"cait_xxs24_224": {"depth": 4}}

SMALL = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 32}
SMALL_TEXT = SMALL | {"vocab_size": len(TOKENS), "pad_token_id": 1, "bos_token_id": 2, "eos_token_id": 3}
HALVES = {f"{half}_{name}": size for half in ("encoder", "decoder") for name, size in [("layers", 2), ("ffn_dim", 32)]}
GROUPED = {"num_key_value_heads": 1, "head_dim": 16}
OF_TYPE = {
    "albert": {"embedding_size": 16},
    "squeezebert": {"embedding_size": 32},
    "modernbert": {"cls_token_id": 2, "sep_token_id": 3},
    "longformer": {"attention_window": 8},
    "big_bird": {"attention_type": "original_full", "sep_token_id": 3},
    "funnel": {"block_sizes": [1, 1], "d_head": 16, "d_inner": 32, "architectures": ["FunnelBaseModel"]},
    "xlnet": {"d_head": 16, "d_inner": 32},
    "opt": {"word_embed_proj_dim": 32, "ffn_dim": 32},
    "bart": HALVES | {"decoder_attention_heads": 2, "decoder_start_token_id": 3},
    "mbart": HALVES | {"decoder_attention_heads": 2},
    "t5": {"d_kv": 16, "d_ff": 32, "num_decoder_layers": 2, "decoder_start_token_id": 1},
    "mixtral": GROUPED | {"num_local_experts": 4},
    "gpt_oss": GROUPED | {"num_local_experts": 4, "num_experts_per_tok": 2},
} | dict.fromkeys(["llama", "qwen3", "gemma2"], GROUPED)


def from_timm(name: str, size: tuple[int, int]) -> nn.Module:
    is_fixed = timm.get_pretrained_cfg(name).fixed_input_size or name.startswith(("levit", "mixer", "resmlp", "gmlp"))
    options = ({"img_size": size} if is_fixed else {}) | SHALLOW.get(name, {})
    return timm.create_model(name, num_classes=CLASSES, **options)


def from_torchvision(name: str, size: tuple[int, int]) -> nn.Module:
    options = {"aux_logits": False, "init_weights": False} if name == "googlenet" else {}
    return torchvision.models.get_model(name, num_classes=CLASSES, **options)


def of_images(kind: str, size: tuple[int, int]) -> nn.Module:
    stages = {
        "swin": {"embed_dim": 16, "depths": [2, 2], "num_heads": [2, 2], "image_size": size},
        "convnext": {"hidden_sizes": [8, 8, 16, 16], "depths": [1] * 4},
        "segformer": {},
        "siglip": {"vision_config": SMALL | {"image_size": size[0]}},
    }
    options = stages.get(kind, SMALL | {"image_size": size[0] if "dinov2" in kind else size, "patch_size": 16})
    config = transformers.AutoConfig.for_model(kind, num_labels=CLASSES, **options)
    return transformers.AutoModelForImageClassification.from_config(config)


def of_texts(kind: str, _: object = None) -> nn.Module:
    options = SMALL_TEXT | OF_TYPE.get(kind, {})
    options = {name: value for name, value in options.items() if (kind, name) != ("funnel", "num_hidden_layers")}
    config = transformers.AutoConfig.for_model(kind, num_labels=CLASSES, initializer_range=0.1, **options)
    return transformers.AutoModelForSequenceClassification.from_config(config)


def tokenizer() -> transformers.BertTokenizer:
    vocabulary = {token: number for number, token in enumerate(TOKENS)}
    return transformers.BertTokenizer(vocab=vocabulary, model_input_names=["input_ids", "attention_mask"])


def as_if_trained(model: nn.Module, images: torch.Tensor | None = None) -> nn.Module:
    """No branch or head is switched off by a weight of zero, and batch norm knows its inputs.

    Kernels favour their centre. With plain random ones, every cell of a deep network responds to everything alike.
    """
    with torch.no_grad():
        for weights in (each for each in model.parameters() if each.abs().max() < 1e-3):
            weights.normal_(std=0.05)
        for layer in (each for each in model.modules() if isinstance(each, nn.Conv2d) and max(each.stride) == 1):
            centre = torch.full(layer.kernel_size, 0.05)
            centre[layer.kernel_size[0] // 2, layer.kernel_size[1] // 2] = 1
            layer.weight *= centre
        for name, biases in model.named_parameters():
            if name.endswith("attention_biases"):  # LeViT's, by offset. Its stages have no shortcut between them
                biases[:, 0] += 6
        norms = [each for each in model.eval().modules() if isinstance(each, nn.modules.batchnorm._BatchNorm)]
        for norm in norms:
            norm.train().momentum = 1.0
        if norms and images is not None:
            model(images)
    return model.eval()


BUILDERS = {"timm": (from_timm, TIMM), "torchvision": (from_torchvision, TORCHVISION)}
BUILDERS |= {"transformers": (of_images, VISION), "text": (of_texts, TEXT)}
FAMILIES = {f"{kind}/{name}": partial(build, name) for kind, (build, all_) in BUILDERS.items() for name in all_.split()}

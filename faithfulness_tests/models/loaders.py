"""A published model as timm or transformers loads it, with the preprocessing and classes that it brings."""

import re
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import torch
from PIL import Image
from torch import Tensor, nn

from faithfulness_tests.data.inputs import Forward, parameters_of
from faithfulness_tests.data.tokens import longest_input
from faithfulness_tests.models.hub import model_folder
from faithfulness_tests.problems import RECIPES, BadInput, listing
from faithfulness_tests.tasks.answering.task import QuestionAnswering
from faithfulness_tests.tasks.classification import ImageClassification
from faithfulness_tests.tasks.text import TextClassification

ELSE = f"A few lines of Python can judge it: see {RECIPES}."
KINDS = {  # a pattern for the name of a model's class, and what loads it
    "ForImageClassification": "AutoModelForImageClassification",
    "ForSequenceClassification$": "AutoModelForSequenceClassification",
    "ForQuestionAnswering(Simple)?$": "AutoModelForQuestionAnswering",
    "(ForCausalLM|LMHeadModel)$": "AutoModelForCausalLM",
    "ForConditionalGeneration$": "AutoModelForSeq2SeqLM",
}
MakeTask = Callable[..., Any]  # a classifier's takes its `classes` and `target`


class Loaded(NamedTuple):
    model: nn.Module
    make_task: MakeTask
    classes: list[str] | None  # None if it is no classifier
    forward: Forward | None = None


def from_timm(name: str, folder: Path, config: dict[str, Any]) -> Loaded:
    import timm

    weights = min(folder.glob("*.safetensors"), key=lambda file: (file.name != "model.safetensors", file.name))
    from_that_file = {"source": "", "file": str(weights), "custom_load": False}  # or timm might choose a pickle
    model: Any = timm.create_model(f"local-dir:{folder}", pretrained=True, pretrained_cfg_overlay=from_that_file)
    if model.num_classes < 1:
        raise BadInput(f"The model {name} isn't a classifier: it has no head, and only gives features. {ELSE}")
    settings = timm.data.resolve_model_data_config(model)
    transform = partial(_in_channels, settings["input_size"][0], timm.data.create_transform(**settings))
    names = config.get("label_names") or _imagenet_classes(model)
    named = {int(index): label for index, label in names.items()} if isinstance(names, dict) else dict(enumerate(names))
    classes = [str(named.get(index, f"class {index}")) for index in range(model.num_classes)]
    return Loaded(model, partial(ImageClassification, transform), classes)


def _in_channels(channels: int, transform: Callable[[Image.Image], Tensor], image: Image.Image) -> Tensor:
    return transform(image.convert("L") if channels == 1 else image)


def _imagenet_classes(model: nn.Module) -> list[str]:
    """Name each class with its WordNet id too, since ImageNet's own folders are named by those."""
    import timm

    subset = timm.data.infer_imagenet_subset(model)
    if not subset:
        return []
    info = timm.data.ImageNetInfo(subset)
    return [f"{info.label_name_to_description(synset)}, {synset}" for synset in info.label_names()]


def from_transformers(name: str, folder: Path, stated: dict[str, Any]) -> Loaded:
    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    heads = stated.get("architectures") or []
    if stated.get("model_type") not in transformers.CONFIG_MAPPING:
        raise BadInput(
            f"The model {name} is of a type that transformers doesn't know, and its own code is never run. {ELSE}"
        )
    kind = _kind_of(heads)
    if kind is None:
        raise BadInput(
            f"The model {name} neither classifies images or texts, nor answers questions. It is a {listing(heads)}. "
            f"{ELSE}"
        )
    auto = getattr(transformers, KINDS[kind])
    safely: dict[str, Any] = {"trust_remote_code": False, "local_files_only": True}
    if "Generation" in kind and not transformers.AutoConfig.from_pretrained(folder, **safely).is_encoder_decoder:
        auto = transformers.AutoModelForCausalLM  # as for a text model with a vision tower
    model, loading = auto.from_pretrained(
        folder, use_safetensors=True, dtype="float32", output_loading_info=True, **safely
    )
    lacking = sorted(key for key in loading["missing_keys"] if not key.endswith("num_batches_tracked"))
    if lacking:
        raise BadInput(f"The model {name} isn't fully trained: it has no weights for {listing(lacking, 3)}.")
    classes = [model.config.id2label[index] for index in range(model.config.num_labels)]
    if "Image" in kind:
        processor = transformers.AutoImageProcessor.from_pretrained(folder, **safely)
        return _of_images(model, processor, _with_synsets(classes))
    tokenizer: Any = transformers.AutoTokenizer.from_pretrained(folder, **safely)
    if len(tokenizer) <= len(tokenizer.all_special_ids):
        raise BadInput(f"The model {name} has no tokenizer files. Save its tokenizer beside it.")
    tokenizer.model_max_length = min(tokenizer.model_max_length, longest_input(model))
    if "Classification" not in kind:
        return Loaded(model, partial(QuestionAnswering, tokenizer), None)
    if model.config.pad_token_id is None:  # or a decoder refuses a batch, though none here is padded
        model.config.pad_token_id = -1
    return Loaded(model, partial(TextClassification, tokenizer), classes)


def tokenizer_of(name: str) -> Any:
    try:
        import transformers

        transformers.logging.set_verbosity_error()
        folder = model_folder(name, with_weights=False)
        return transformers.AutoTokenizer.from_pretrained(folder, trust_remote_code=False, local_files_only=True)
    except Exception as error:  # each library has errors of its own
        cause = str(error).strip().partition("\n")[0]
        raise BadInput(
            f"The tokenizer of {name} can't be loaded: {cause} If it is served under another name than the Hub's, "
            "write QuestionAnswering(tokenizer) and Endpoint(url, model) in a study."
        ) from error


def _kind_of(heads: list[str]) -> str | None:
    """Return the first pattern in KINDS that the name of any of these classes matches."""
    for kind in KINDS:
        if any(re.search(kind, head) for head in heads):
            return kind
    return None


def _of_images(model: Any, processor: Any, classes: list[str]) -> Loaded:
    if "spatial_shapes" in parameters_of(model):
        task = partial(ImageClassification, partial(_from_patches, processor))
        return Loaded(model, task, classes, partial(_in_patches, processor.patch_size))
    channels = getattr(model.config, "num_channels", 3)
    if timm_config := getattr(processor, "data_config", None):
        channels = timm_config["input_size"][0]
    transform = partial(_in_channels, channels, partial(_pixel_values, processor))
    return Loaded(model, partial(ImageClassification, transform), classes)


def _pixel_values(processor: Callable[..., Any], image: Image.Image) -> Any:
    return processor(image, return_tensors="pt")["pixel_values"][0]


def _from_patches(processor: Any, image: Image.Image) -> Tensor:
    """SigLIP 2's processor gives a padded list of patches. The suite needs the image, to cut it and to show it."""
    processed = processor(image, return_tensors="pt")
    side = processor.patch_size
    rows, columns = processed["spatial_shapes"][0].tolist()
    patches = processed["pixel_values"][0, : rows * columns].view(rows, columns, side, side, -1)
    return patches.permute(4, 0, 2, 1, 3).reshape(-1, rows * side, columns * side)


def _in_patches(side: int, model: nn.Module, images: Tensor) -> Any:
    grid = images.unfold(2, side, side).unfold(3, side, side).permute(0, 2, 3, 4, 5, 1)
    patches = grid.flatten(3).flatten(1, 2)
    shapes = torch.tensor([grid.shape[1:3]] * len(images), device=images.device)
    mask = torch.ones_like(patches[..., 0]).long()
    return model(pixel_values=patches, pixel_attention_mask=mask, spatial_shapes=shapes)


def _with_synsets(classes: list[str]) -> list[str]:
    if len(classes) != 1000 or not classes[0].startswith("tench"):
        return classes
    import timm

    return [f"{name}, {synset}" for name, synset in zip(classes, timm.data.ImageNetInfo().label_names(), strict=True)]

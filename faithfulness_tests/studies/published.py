"""A study of one published classifier, from timm or transformers, with the preprocessing and classes that it brings."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from PIL import Image
from safetensors.torch import load_file
from torch import nn

from faithfulness_tests.data.inputs import call, each_tensor
from faithfulness_tests.models.pretrained import weights_digest
from faithfulness_tests.models.variant import Variant
from faithfulness_tests.papers.study import Study
from faithfulness_tests.problems import RECIPES, BadInput, listing
from faithfulness_tests.saliency.candidates import candidates
from faithfulness_tests.saliency.explainers import Explainer
from faithfulness_tests.saliency.methods.attributions import integrated_gradients
from faithfulness_tests.saliency.site_names import ATTENTION
from faithfulness_tests.store.packages import frameworks
from faithfulness_tests.store.recipes import Recipe, key_of
from faithfulness_tests.studies.hub import model_folder
from faithfulness_tests.targets.label import Label
from faithfulness_tests.targets.predicted_class import PredictedClass
from faithfulness_tests.targets.score import Score
from faithfulness_tests.tasks.classification import Classification, ImageClassification
from faithfulness_tests.tasks.text import TextClassification

STEPS = 16  # of Integrated Gradients
IMAGES_AT_ONCE = 4  # a ViT-B keeps about 0.15 GB per image for its gradients
NAMES = ("_name_or_path", "transformers_version", "pretrained_cfg", "id2label", "label2id", "label_names")
ELSE = f"A few lines of Python can judge it: see {RECIPES}."
MakeTask = Callable[..., Classification]  # from its `classes` and `target`


@dataclass(frozen=True, eq=False)
class Published:
    """A Variant's `build`. Its recipe holds the weights and the architecture, and not where they came from."""

    model: nn.Module
    recipe: Recipe

    def __call__(self) -> nn.Module:
        return self.model


def published_study(name: str, explainers: Sequence[str], data: Path | None, label: str | None = None) -> Study:
    if data is None:
        raise BadInput("--faithfulness-model needs --faithfulness-data=PATH: images or texts to judge it on.")
    of_attention = [each for each in map(Explainer.of, explainers) if not each.traits.takes_a_class]
    try:
        folder = model_folder(name)
        config = json.loads((folder / "config.json").read_bytes())
        library = "timm" if "architecture" in config else "transformers"
        model, make_task, classes = (_from_timm if library == "timm" else _from_transformers)(name, folder, config)
    except ImportError as error:
        raise BadInput(f"--faithfulness-model needs the extra [hub], with timm and transformers: {error}") from error
    except BadInput:
        raise
    except Exception as error:  # each library has errors of its own
        raise BadInput(f"The model {name} can't be loaded: {str(error).strip().splitlines()[0]}") from error

    task = _aimed(name, make_task, classes, config.get("problem_type"), label, data)
    architecture = {key: value for key, value in config.items() if key not in NAMES}
    build = Published(
        model.eval(), {"model": key_of(architecture | {"weights": weights_digest(model)})} | frameworks(library)
    )
    site = _last_attention(model, task)
    chosen = explainers or (("attention", "integrated-gradients") if site else ("grad-cam", "gradients"))
    variant = Variant(
        Path(name).resolve().name if Path(name).is_dir() else name.rpartition("/")[2],
        build,
        {ATTENTION: site} if site and (of_attention or not explainers) else {},
        explainers=[_explainer(each) for each in dict.fromkeys(chosen)],
        pretrained=True,
        max_batch=IMAGES_AT_ONCE if isinstance(task, ImageClassification) else None,
    )
    return Study(name=variant.name, task=task, data=data, variants=[variant])


def _aimed(name: str, make: MakeTask, classes: list[str], problem: str | None, label: str | None, data: Path) -> Any:
    """One output may be a logit or a regression's. Labels of two classes tell, and as a number it is right anyway."""
    if label is not None:
        if problem == "regression":
            raise BadInput(f"The model {name} is a regression, so it has no labels. See {RECIPES}.")
        which = int(label) if label.isdecimal() and label not in classes else label
        return make(classes=classes, target=Label(which, probabilities=False))
    if len(classes) > 1 and problem == "multi_label_classification":
        raise BadInput(
            f"The model {name} gives several labels, and one is explained at a time. Choose it with "
            f"--faithfulness-label=NAME: {listing(classes, 16)}."
        )
    if len(classes) > 1 and problem == "regression":
        raise BadInput(f"The model {name} gives {len(classes)} numbers. Choose one with Score(function): {RECIPES}.")
    if len(classes) > 1:
        return make(classes=classes)
    if problem == "multi_label_classification":
        return make(classes=classes, target=Label(0, probabilities=False))
    as_number = make(target=Score())
    labels = set(as_number.dataset(data).labels)
    is_logit = problem != "regression" and labels and labels <= {0, 1}
    return make(target=PredictedClass(probabilities=False)) if is_logit else as_number


def _explainer(name: str) -> Any:
    return Explainer(name, integrated_gradients, True, steps=STEPS) if name == "integrated-gradients" else name


def _from_timm(name: str, folder: Path, config: dict[str, Any]) -> tuple[nn.Module, MakeTask, list[str]]:
    import timm

    model: Any = timm.create_model(f"local-dir:{folder}")  # left to load the weights, it might choose a pickle
    weights = min(folder.glob("*.safetensors"), key=lambda file: (file.name != "model.safetensors", file.name))
    model.load_state_dict(load_file(weights))
    if model.num_classes < 1:
        raise BadInput(f"The model {name} isn't a classifier: it has no head, and only gives features. {ELSE}")
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
    names = config.get("label_names") or _imagenet_classes(model) or ()
    return (
        model,
        partial(ImageClassification, transform),
        list(names or [f"class {k}" for k in range(model.num_classes)]),
    )


def _imagenet_classes(model: nn.Module) -> list[str]:
    """Each with its WordNet id, by which ImageNet's own folders are named."""
    import timm

    if not (subset := timm.data.infer_imagenet_subset(model)):
        return []
    info = timm.data.ImageNetInfo(subset)
    return [f"{info.label_name_to_description(synset)}, {synset}" for synset in info.label_names()]


def _from_transformers(name: str, folder: Path, stated: dict[str, Any]) -> tuple[nn.Module, MakeTask, list[str]]:
    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    heads = stated.get("architectures") or []
    if stated.get("model_type") not in transformers.CONFIG_MAPPING:
        raise BadInput(
            f"The model {name} is of a type that transformers doesn't know, and its own code is never run. {ELSE}"
        )
    is_text = any(head.endswith("ForSequenceClassification") for head in heads)
    if not is_text and not any("ForImageClassification" in head for head in heads):
        raise BadInput(f"The model {name} isn't a classifier of images or texts. It is a {listing(heads)}. {ELSE}")
    auto = transformers.AutoModelForSequenceClassification if is_text else transformers.AutoModelForImageClassification
    safely: dict[str, Any] = {"trust_remote_code": False, "local_files_only": True}
    model, loading = auto.from_pretrained(
        folder, use_safetensors=True, dtype="float32", output_loading_info=True, **safely
    )
    if lacking := sorted(key for key in loading["missing_keys"] if not key.endswith("num_batches_tracked")):
        raise BadInput(f"The model {name} isn't a trained classifier: it has no weights for {listing(lacking, 3)}.")
    classes = [model.config.id2label[index] for index in range(model.config.num_labels)]
    if not is_text:
        processor = transformers.AutoImageProcessor.from_pretrained(folder, **safely)
        return model, partial(ImageClassification, partial(_pixel_values, processor)), _with_synsets(classes)
    tokenizer: Any = transformers.AutoTokenizer.from_pretrained(folder, **safely)
    if len(tokenizer) <= len(tokenizer.all_special_ids):
        raise BadInput(f"The model {name} has no tokenizer files. Save its tokenizer beside it.")
    if (places := getattr(model.config, "max_position_embeddings", 0)) > 0:
        reserved = 2 if "roberta" in model.config.model_type or model.config.model_type == "camembert" else 0
        tokenizer.model_max_length = min(tokenizer.model_max_length, places - reserved)
    if model.config.pad_token_id is None:  # or a decoder refuses a batch, though none here is padded
        model.config.pad_token_id = -1
    return model, partial(TextClassification, tokenizer), classes


def _pixel_values(processor: Callable[..., Any], image: Image.Image) -> Any:
    return processor(image, return_tensors="pt")["pixel_values"][0]


def _with_synsets(classes: list[str]) -> list[str]:
    if len(classes) != 1000 or not classes[0].startswith("tench"):
        return classes
    import timm

    return [f"{name}, {synset}" for name, synset in zip(classes, timm.data.ImageNetInfo().label_names(), strict=True)]


def _last_attention(model: nn.Module, task: Classification) -> str | None:
    """Its site, if the model is a transformer whose attention spans the whole input."""
    example = "An example." if isinstance(task, TextClassification) else Image.new("RGB", (224, 224))
    inputs = each_tensor(lambda tensor: tensor[None], task.prepare(example, None)[0])
    found = [each for each in candidates(model, inputs, 1, call) if each.kind == ATTENTION and "*" not in each.name]
    return found[-1].name if found and all(shape[0] == 1 for each in found for shape in each.shapes) else None

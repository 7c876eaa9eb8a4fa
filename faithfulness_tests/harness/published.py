"""A study of one published model, from timm or transformers."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from PIL import Image
from torch import nn

from faithfulness_tests.data.inputs import Forward, call, each_tensor
from faithfulness_tests.engine.endpoint import Endpoint
from faithfulness_tests.engine.last_attention import last_attention
from faithfulness_tests.explainers.explainer import Explainer, built_in
from faithfulness_tests.explainers.methods.integration import integrated_gradients
from faithfulness_tests.harness.process import keep_few_kernels
from faithfulness_tests.models.hub import model_folder
from faithfulness_tests.models.loaders import MakeTask, from_timm, from_transformers, tokenizer_of
from faithfulness_tests.models.pretrained import weights_digest
from faithfulness_tests.models.variant import Variant
from faithfulness_tests.problems import RECIPES, BadInput, listing
from faithfulness_tests.sites.names import ATTENTION
from faithfulness_tests.store.packages import frameworks
from faithfulness_tests.store.recipes import Recipe, key_of
from faithfulness_tests.study import Study
from faithfulness_tests.targets.label import Label
from faithfulness_tests.targets.predicted_class import PredictedClass
from faithfulness_tests.targets.score import Score
from faithfulness_tests.tasks.answering.task import QuestionAnswering
from faithfulness_tests.tasks.classification import Classification, ImageClassification
from faithfulness_tests.tasks.task import Task
from faithfulness_tests.tasks.text import TextClassification

FOR_ANSWERS: tuple[str, ...] = ("gradients", "attention", "occlusion")
FOR_SERVED = ("occlusion", "lime")
STEPS = 16  # of Integrated Gradients
NAMES = ("_name_or_path", "transformers_version", "pretrained_cfg", "id2label", "label2id", "label_names")


@dataclass(frozen=True, eq=False)
class Published:
    """This is a Variant's `build`. Its recipe holds the weights and the architecture, but not where they came from."""

    model: nn.Module
    recipe: Recipe
    revision: str | None = None  # on the Hub

    def __call__(self) -> nn.Module:
        return self.model


def published_study(
    name: str, explainers: Sequence[str], data: Path | None, label: str | None = None, url: str | None = None
) -> Study:
    if data is None:
        raise BadInput(
            "--faithfulness-model needs --faithfulness-data=PATH: images, texts or questions to judge it on."
        )
    if url:
        return _served_study(name, url, explainers, data, label)
    wants_all = "all" in explainers
    named = [explainer for explainer in explainers if explainer != "all"]
    of_attention = [explainer for explainer in map(Explainer.of, named) if not explainer.traits.takes_a_class]
    try:
        folder = model_folder(name)
        config = json.loads((folder / "config.json").read_bytes())
        library = "timm" if "architecture" in config and "model_type" not in config else "transformers"
        load = from_timm if library == "timm" else from_transformers
        model, make_task, classes, forward = load(name, folder, config)
    except ImportError as error:
        raise BadInput(f"--faithfulness-model needs the extra [hub], with timm and transformers: {error}") from error
    except BadInput:
        raise
    except Exception as error:  # each library has errors of its own
        cause = str(error).strip().partition("\n")[0] or type(error).__name__
        raise BadInput(f"The model {name} can't be loaded: {cause}") from error

    architecture = {key: value for key, value in config.items() if key not in NAMES}
    if hasattr(model, "generate"):
        architecture["stops"] = model.generation_config.eos_token_id  # type: ignore[union-attr]
    recipe = {"model": key_of(architecture | {"weights": weights_digest(model)})} | frameworks(library)
    revision = None if Path(name).expanduser().is_dir() else folder.name
    build = Published(model.eval(), recipe, revision)
    if classes is None and label is not None:
        raise BadInput(f"The model {name} answers questions, so it has no labels. Leave out --faithfulness-label.")
    task = make_task() if classes is None else _aimed(name, make_task, classes, config.get("problem_type"), label, data)
    if not isinstance(task, ImageClassification):
        keep_few_kernels()
    if classes is None:
        site = None
        defaults = FOR_ANSWERS
    else:
        site = _last_attention(model, task, forward or call)
        defaults = ("attention", "integrated-gradients") if site else ("grad-cam", "gradients")
    chosen = named or (() if task.cites(data) else defaults)
    if wants_all:
        chosen = [*named, *_those_that_apply(task, has_attention="attention" in defaults)]
    wants_the_site = of_attention or wants_all or not named
    variant = Variant(
        _short_name(name),
        build,
        {ATTENTION: site} if site and wants_the_site else {},
        explainers=[_explainer(explainer) for explainer in dict.fromkeys(chosen)],
        pretrained=True,
        forward=forward,
    )
    return Study(name=variant.name, task=task, data=data, variants=[variant])


def _served_study(name: str, url: str, explainers: Sequence[str], data: Path, label: str | None) -> Study:
    """Only the model's tokenizer is fetched. `name` is also the one that it is served under."""
    if label is not None:
        raise BadInput("A served model answers questions, so it has no labels. Leave out --faithfulness-label.")
    endpoint = Endpoint(url, name.partition("@")[0])
    task = QuestionAnswering(tokenizer_of(name))
    named = [explainer for explainer in explainers if explainer != "all"]
    if "all" in explainers:
        named += FOR_SERVED
    elif not named and not task.cites(data):
        named = ["occlusion"]
    variant = Variant(_short_name(name), endpoint, explainers=list(dict.fromkeys(named)), pretrained=True)
    return Study(name=variant.name, task=task, data=data, variants=[variant])


def _short_name(name: str) -> str:
    """Name a model by its folder, or by its name on the Hub without the owner and the revision."""
    folder = Path(name).expanduser()
    if folder.is_dir():
        return folder.resolve().name
    repository = name.partition("@")[0]
    return repository.rpartition("/")[2]


def _aimed(name: str, make: MakeTask, classes: list[str], problem: str | None, label: str | None, data: Path) -> Any:
    """Make the task, with the target that suits the model's outputs.

    A single output may be a logit or a regression's. Labels of two classes show that it is a logit. Otherwise it is
    taken as a number, which is right for either.
    """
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


def _those_that_apply(task: Task, has_attention: bool) -> list[str]:
    """List the explainers that apply, as far as is plain beforehand. One that doesn't is skipped, with its reason."""
    left_out = ("cam", "lrp") if has_attention else ("attention", "rollout", "gradient-rollout")
    of_images = () if isinstance(task, ImageClassification) else ("grad-cam", "cam", "lrp")
    return [name for name in built_in() if name not in (*left_out, *of_images)]


def _explainer(name: str) -> Any:
    return Explainer(name, integrated_gradients, True, steps=STEPS) if name == "integrated-gradients" else name


def _last_attention(model: nn.Module, task: Classification, forward: Forward) -> str | None:
    example = "An example." if isinstance(task, TextClassification) else Image.new("RGB", (224, 224))
    inputs = each_tensor(lambda tensor: tensor[None], task.prepare(example, None)[0])
    return last_attention(model, inputs, forward, task.features)

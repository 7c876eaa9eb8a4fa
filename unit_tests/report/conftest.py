import os
import pickle
import shutil

import pytest
import torch
from filelock import FileLock
from torchvision.transforms.functional import to_pil_image

from benchmarks.known_truth import answering
from faithfulness_tests import ImageClassification, Study, TextClassification, Variant
from faithfulness_tests import run as judge
from unit_tests.project import Project
from unit_tests.tasks import shortcuts

NAMES = ["<img src=x onerror=alert(1)>\"'", "=1+$a_b$ 模型 | *x*"]
LONG_NAME = "some-organisation_base-uncased.finetuned_on_everything_224_in1k"
TASKS = ("colour", "photos", "text", "questions")
MARKUP, CREDIT = "<script>alert(1)</script>", "<b>A. Photographer</b>"


def made_once(tmp_path_factory, make):
    """By the first worker that asks. The others read what it left."""
    base = tmp_path_factory.getbasetemp()
    folder = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / make.__name__
    with FileLock(f"{folder}.lock"):
        if not (folder / "made").exists():
            folder.mkdir(exist_ok=True)
            (folder / "made").write_bytes(pickle.dumps(make(folder)))
    return pickle.loads((folder / "made").read_bytes())


@pytest.fixture(scope="session")
def run(tmp_path_factory):
    return made_once(tmp_path_factory, compared_run)


@pytest.fixture(scope="session")
def reports(run, tmp_path_factory):
    return made_once(tmp_path_factory, reports_by_task) | {"colour": run.report / "index.html"}


def compared_run(folder):
    """Two runs, the second compared with the first, whose variants have names that want to be markup."""
    project = Project(folder)
    decorated = f"Variant({NAMES[1]!r}, Decorated, {{'spatial': 'site', 'temporal': 'frames'}})"
    project.study(f"[variant({NAMES[0]!r}, 'spatial', flat), {decorated}]", criteria=["wp1"], seed=1)
    project.run("--faithfulness-write-accepted=accepted.toml", page=True)
    shutil.copy(project.folder / "report/findings.json", project.folder / "main.json")
    criteria = ["wp1", "wp2", "divergence", "lda_alignment", "erasure"]
    project.study(f"[variant({NAMES[0]!r}, 'spatial', after_dark), {decorated}]", criteria=criteria, epochs=2)
    paths = {"compare": "main.json", "accepted": "accepted.toml", "data": "data.npz"}
    result = project.run(*(f"--faithfulness-{name}={project.folder / path}" for name, path in paths.items()), page=True)
    assert result.document["complete"], result.output
    return result


def reports_by_task(folder):
    """The texts and credits want to be markup too."""
    rows = ["path,label,author"]
    for number, (image, label) in enumerate(shortcuts.patched_images(60)):
        to_pil_image(image).save(folder / f"{number}.png")
        rows.append(f"{number}.png,{('red', 'green')[label]},{CREDIT}")
    (folder / "photos.csv").write_text("\n".join(rows))
    texts = [(f"{text} {MARKUP}", label) for text, label in shortcuts.sentences(60)]
    of_photos = Variant(LONG_NAME, shortcuts.patch_network, explainers=["grad-cam", "gradients"])
    of_texts = Variant("bert", shortcuts.small_bert, {"attention": ":attention"}, explainers=["attention", "gradients"])
    torch.manual_seed(0)
    world = answering.planted(60, copies=1)
    of_answers = Variant(LONG_NAME, world.model, explainers=["gradients", "occlusion"], pretrained=True)
    studies = {
        "questions": Study(task=world.task, data=world.data, variants=[of_answers]),
        "photos": Study(task=ImageClassification(), data=folder / "photos.csv", variants=[of_photos], folds=2),
        "text": Study(task=TextClassification(shortcuts.tokenizer()), data=texts, variants=[of_texts], folds=2),
    }
    return {name: judge(study, store=folder / "store", report=folder / name).report for name, study in studies.items()}


@pytest.fixture(scope="session")
def browser():
    chromium = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if not chromium:
        pytest.skip("there is no Chromium on the PATH")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=["--disable-quic"])


@pytest.fixture
def visit(browser, run):
    """Opens the report, and afterwards checks that it logged no error and asked for nothing."""
    complaints, pages = [], []

    def open_page(report=run.report / "index.html", **options):
        page, address = browser.new_page(**options), report.as_uri()
        page.on("console", lambda message: complaints.append(message.text))
        page.on("pageerror", complaints.append)
        page.on("dialog", complaints.append)
        page.on("request", lambda request: request.url.startswith((address, "data:")) or complaints.append(request.url))
        page.goto(address)
        pages.append(page)
        return page

    yield open_page
    for page in pages:
        page.close()
    assert not complaints

"""Whole runs on real photos and digits."""

import imagecodecs
import numpy as np
import pytest

from faithfulness_tests.harness.options import CRITERIA

pytestmark = pytest.mark.slow


def write_tcc(folder, photos, count=8):
    """Sequences of 3 to 5 frames, by sliding a window over real photos."""
    with np.load(photos) as archive:
        images, lights = archive["images"][::150][:count], archive["illuminants"][::150]
    for number, (image, light) in enumerate(zip(images, lights, strict=False), 1):
        sequence = folder / ("train" if number % 2 else "test") / str(number)
        sequence.mkdir(parents=True)
        for frame in range(3 + number % 3):
            window = np.ascontiguousarray(image[:40, 4 * frame : 4 * frame + 48])
            (sequence / f"{frame + 1:02}.png").write_bytes(imagecodecs.png_encode(window))
        (sequence / "groundtruth.txt").write_text(",".join(map(str, light)))


def test_the_paper_preset_runs_to_a_report(project, shared):
    write_tcc(project.folder / "tcc", shared / "cube_photos" / "cube_photos_64.npz", count=4)
    project.write(
        "study.py",
        """
        from dataclasses import replace
        from faithfulness_tests import PAPER
        study = replace(PAPER, epochs=1, folds=2, frame_size=64)
        """,
    )
    options = ["--faithfulness-data=tcc", "--faithfulness-variant=CA-ST", "--faithfulness-encoder-weights=random"]
    run = project.run(*options, page=True)
    assert (run.document["complete"], run.trained, run.document["data"]["frames"]) == (True, 8, [3, 5]), run.output
    assert "paper scale" in run.output
    assert "Training loss" in (run.report / "index.html").read_text("utf-8")


def test_sequences_of_different_lengths_work_in_every_criterion(project, shared):
    write_tcc(project.folder / "tcc", shared / "cube_photos" / "cube_photos_64.npz")
    project.study(["A-ST"], data="'tcc'", baseline="'B'", epochs=2, folds=2, search_steps=2)
    run = project.run("--faithfulness-criterion=all")
    assert run.document["complete"], run.output
    of_sites = set(CRITERIA) - {"lda_digits", "class_sensitivity", "right_reasons", "agreement", "citations"}
    assert {finding["criterion"] for finding in run.document["findings"]} == of_sites


def test_the_digit_study_runs_on_idx_files_and_only_when_asked(project, shared):
    images, labels = (str(path) for path in sorted((shared / "mnist").glob("*.gz")))
    few = "networks=['alexnet'], methods=['grad-cam', 'cam'], epochs=3, pairs=[(1, 7)]"
    digits = f"Digits(images={images!r}, labels={labels!r}, {few})"
    project.study("[variant('good', 'spatial', after_dark)]", digits=digits, folds=2)
    assert "lda_digits" not in project.run("--collect-only", "--faithfulness-variant=good").output
    run = project.run("--faithfulness-variant=digits", "--faithfulness-criterion=all", page=True)
    assert (run.document["complete"], len(run.document["findings"])) == (True, 5 * 2 * 3), run.output
    assert run.finding("alexnet/grad-cam", "lda_digits")["details"]["classifier_accuracy"] > 0.95
    assert run.verdict("alexnet/cam", "lda_digits") == "skipped"
    page = (run.report / "index.html").read_text("utf-8")
    assert all(f"{name}.svg" in page for name in ("lda-methods", "lda-networks", "lda-boxes"))
    assert str(shared) not in page


def test_any_character_may_be_in_a_name_and_no_method_affects_another(project):
    methods = """
    def net():
        return nn.Sequential(nn.Flatten(), nn.BatchNorm1d(784), nn.Dropout(), nn.Linear(784, 10))
    def training(model, images, labels):
        model.train()(images + 1)
        return images
    """
    named = "networks=[('a/b [c]', net)], methods=[('ink w/o blur', lambda m, x, y: x), ('@ 模型::', training)]"
    project.study([], methods, digits=f"Digits({named}, pairs=[(1, 7)], epochs=1, per_class=2)", folds=2)
    run = project.run("--faithfulness-criterion=lda_digits", page=True)
    first, second = (run.finding(f"a/b [c]/{method}", "lda_digits") for method in ("ink w/o blur", "@ 模型::"))
    assert (run.document["complete"], first["model"], first["explainer"]) == (True, "a/b [c]", "ink w/o blur")
    assert first["details"] == second["details"]
    assert '<th scope="row">ink w/<wbr>o blur<' in (run.report / "index.html").read_text("utf-8")

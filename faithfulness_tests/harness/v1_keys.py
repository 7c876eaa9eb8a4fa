"""A script that runs against ae7e843, not this release: it names the v1 keys of a study's stored trainings.

The request comes as JSON on standard input. The only argument is a scratch folder, which gets `answer.json`.
"""

import importlib.util
import json
import sys
from contextlib import suppress
from dataclasses import fields
from importlib import import_module
from pathlib import Path
from typing import Any

PROBES = {
    "trained": "models",
    "twins": "twins",
    "adversaries": "adversarial",
    "shuffled_labels": "randomisation",
    "classifier": "digits.classifiers",
    "shuffled_classifier": "digits.classifiers",
}


def main(request: dict[str, Any], scratch: Path) -> None:
    sys.path[:] = request["path"]
    for package in ("tcc_models", "faithfulness_tests"):  # only these: the user's own code must be today's
        _load(package, Path(request["checkout"]))
    _ignore_newer_settings()
    old = Path(request["v1"])
    (scratch / "v1" / "locks").mkdir(parents=True)
    for file in (*old.glob("*.frames"), *old.glob("*.index")):
        with suppress(OSError):  # without links, the frames are decoded again
            (scratch / "v1" / file.name).symlink_to(file)
    loading = import_module("faithfulness_tests.harness.loading")
    jobs = import_module("faithfulness_tests.lab.jobs")
    criterion = ("lda_digits",) if request["digits"] else ("wp1",)
    options = loading.Options(**request["options"], store=scratch, device="cpu", criterion=criterion)
    lab = loading.open_lab(options)
    roots: list[tuple[str, str, int]] = []
    trainings: dict[tuple[str, int, str], Any] = {}
    errors: dict[str, str] = {}
    for probe, name, fold in request["roots"]:
        module = import_module(f"faithfulness_tests.probes.{PROBES[probe]}")
        function = getattr(module, probe)
        try:
            needed = [] if name in errors else jobs.with_needs([lab.job(function, name, fold)])
        except (Exception, SystemExit) as error:  # as for a timm model; the other variants can still be adopted
            needed = []
            errors[name] = repr(error)
        for job in needed:
            if any((old / f"{job.key}.{kind}").exists() for kind in ("model", "epoch")):
                roots.append((probe, name, fold))
                trainings[job.subject, job.fold, job.what] = job
    answer = {"roots": roots, "trainings": [_described(job) for job in trainings.values()], "errors": errors}
    (scratch / "answer.json").write_text(json.dumps(answer))


def _load(package: str, checkout: Path) -> None:
    spec = importlib.util.spec_from_file_location(package, checkout / package / "__init__.py")
    assert spec and spec.loader
    sys.modules[package] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(sys.modules[package])


def _ignore_newer_settings() -> None:
    """A study may use settings that the release doesn't know. None of them changes a training that it made."""
    study = import_module("faithfulness_tests.study")
    criteria = import_module("faithfulness_tests.harness.options").CRITERIA
    study.Settings.__new__ = staticmethod(lambda cls, *_, **__: object.__new__(cls))
    for holder in (study.Study, study.Variant, study.Digits):

        def init(self: Any, *arguments: Any, released: Any = holder.__init__, **settings: Any) -> None:
            known = {field.name: settings[field.name] for field in fields(self) if field.name in settings}
            if known.get("criteria"):
                known["criteria"] = [name for name in known["criteria"] if name in criteria]
            released(self, *arguments, **known)

        holder.__init__ = init


def _described(job: Any) -> dict[str, Any]:
    split = job.open(None).split
    samples = {"data": split.content, "train": split.train.tolist(), "test": split.test.tolist()}
    return {"subject": job.subject, "fold": job.fold, "what": job.what, "key": job.key} | samples


if __name__ == "__main__":
    main(json.load(sys.stdin), Path(sys.argv[1]))

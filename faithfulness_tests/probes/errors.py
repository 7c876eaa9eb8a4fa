"""A trained model's held-out errors, beside the two guesses that need no model."""

from typing import Any

from faithfulness_tests.lab.jobs import Job
from faithfulness_tests.lab.lab import Subject
from faithfulness_tests.probes.models import trained
from faithfulness_tests.probes.trained import TrainedModel, joined
from tcc_models.errors import angular_error


def errors(subject: Subject) -> Job:
    return subject.measure("errors", measure_errors, cost=0.1, model=subject.job(trained))


def measure_errors(model: TrainedModel) -> dict[str, Any]:
    data, test = model.split.data, model.split.test
    lights = data.illuminants[test]
    return joined({"error/learned": b.error(b.estimates), "estimates": b.estimates} for b in model.batches()) | {
        "sequences": test,
        "losses": model.losses,
        "constant-guess": angular_error(data.illuminants[model.split.train].mean(0), lights),
        "grey-world": angular_error(data.grey_world[test], lights),
    }

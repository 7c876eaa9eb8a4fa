"""An explainer's maps and verdict, without a whole run."""

import numpy as np

from faithfulness_tests import Study, Variant
from faithfulness_tests.experiments.trainings import trained
from faithfulness_tests.experiments.trials import job_of
from unit_tests.experiments import experiment_of, judged, result


def experiment_for(folder, task, data, model, explainer, **settings):
    """The experiment, and the name of its one explanation."""
    variant = Variant("m", model.eval(), explainers=[explainer], pretrained=True)
    study = Study(task=task, data=data, variants=[variant], **settings)
    [name] = study.explanations
    return experiment_of(study, folder), name


def opened(*given, **settings):
    experiment, name = experiment_for(*given, **settings)
    job_of(experiment, trained, name, 0).check()
    return result(experiment, trained, name)


def by_feature(model, index=0):
    [batch] = model.batches(np.array([index]))
    [cut] = model.split.cut(batch.indices, batch.inputs)
    return cut.pooled(batch.masks["attribution"].values)


def deletion(*given, **settings):
    return judged(*experiment_for(*given, **settings), "deletion")


def unlabelled(inputs):
    return [(sample, None) for sample in inputs]

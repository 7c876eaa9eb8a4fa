"""A criterion that uses each documented member of `trained_models` and `verdict`."""

from faithfulness_tests import Imposable, Inconclusive, Trainable, criterion


def peak(model, batch):
    flat = {name: mask.holding(mask.values * 0 + 1 / 49) for name, mask in batch.masks.items()}
    flattened = batch.error(model.predict(batch.inputs, flat)[0])
    return {"weight": batch.masks["cells"].values.amax((1, 2)), "flattened": flattened}


@criterion(needs=[Imposable, Trainable], measures=[peak], after="wp1", source="Ours", title="Peak")
def test_peak(trained_models, verdict):
    """The mask has a peak that the model needs."""
    if trained_models.masks != ["cells"] or next(iter(trained_models)).variant != trained_models.variant:
        raise Inconclusive("These are other models.")
    verdict.require_gain(trained_models.errors(), over=trained_models.errors(replacing="cells", by="permuted"))
    verdict.require_above(trained_models["peak/weight"], 0.5)
    verdict.require_lead(trained_models["peak/flattened"], over=trained_models.errors(), margin=0.1)
    verdict.details["models seen"] = len(trained_models)
    verdict.passes("It has.")

from faithfulness_tests import Imposable, Inconclusive, TrainedModels, Unfaithful, Verdict, criterion

CONTROLS = ("random", "permuted", "constant")


@criterion(
    needs=Imposable,
    source="Wiegreffe and Pinter, 2019; Rizzo et al., WP1",
    title="WP1: does the model need its mask?",
    published=True,
    if_learned=False,
    settings=["rule", "unchanged", "smallest_gain", "divergence_minimum", "divergence_threshold"],
)
def test_wp1(trained_models: TrainedModels, verdict: Verdict) -> None:
    """A model that uses its saliency gets worse when any one mask is replaced by a random, permuted or constant one.

    For every mask and control, the gain's interval must lie above 0 and the gain must reach δ. That is a share of
    `smallest_gain` of the control's error, and at least 0.5% of the error of giving one answer to every input.
    Without labels, a control must move the model's own outputs by a tenth of `unchanged`. Rows that replace all masks
    at once are only reported.
    """
    verdict.passed = "The learned masks beat random, permuted and constant ones."
    verdict.failed = "The model does not need what its {masks} mask marks."
    models, verdict.least_margin = trained_models.for_wp1()
    learned = models.errors()
    masks = models.masks
    if models is not trained_models:
        verdict.passed = "Random, permuted and constant masks all change the model's outputs. There are no labels."
    unreachable = trained_models.idle_masks(in_tuple=True)
    for mask in masks:
        for control in CONTROLS:
            comparison = verdict.require_gain(learned, over=models.errors(replacing=mask, by=control))
            if mask in unreachable:
                comparison.settle("inconclusive", "the suite can't intervene")
    if len(masks) > 1:
        for control in CONTROLS:
            together = verdict.require_gain(learned, over=models.errors(by=control), decides=False)
            together.mask = "both" if len(masks) == 2 else "every"

    if trained_models.idle_masks(in_tuple=False):  # no training would mend it, so it fails even if nothing was learned
        raise Unfaithful(trained_models.why_dead())
    if doubt := trained_models.why_unlearned():
        raise doubt
    if unreachable and verdict.so_far().verdict != "fail":
        raise Inconclusive(trained_models.why_dead())

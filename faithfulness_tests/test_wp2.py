from faithfulness_tests import Imposable, Inconclusive, Trainable, TrainedModels, Unfaithful, Verdict, criterion

ROUNDING = 1e-4  # a distance that float32 alone can give, for masks whose floor is 0


@criterion(
    needs=[Imposable, Trainable],
    source="Wiegreffe and Pinter, 2019; Rizzo et al., WP2",
    title="WP2: does the mask help a model without context?",
    measures=["controls", "twins"],
    after="wp1",
    of_recipe=True,
    published=True,
    settings=["rule", "smallest_gain", "divergence_minimum", "divergence_threshold"],
)
def test_wp2(trained_models: TrainedModels, verdict: Verdict) -> None:
    """A twin, which is a copy of the network that sees each part of the input alone, does better with this model's
    masks than with masks that it learns itself.

    It is judged only after WP1 passes. The twin with the model's masks is called guided. It must also beat the model
    with random masks. Each gain's interval must lie above 0, the gain must reach δ, and the masks must not leak the
    answer.
    """
    verdict.passed = "A twin without context does better with this model's masks than with its own."
    verdict.failed = "This model's masks bring no context to a twin that has none."
    models = trained_models
    masks = models.twin_masks()
    amount = verdict.words.amount
    guided = models.errors(by="twin_guided")
    generic = bool(models["generic_twin"][0])
    from_own = max(mask.divergence(verdict.thresholds) for mask in masks)
    from_random = max(models.divergence(mask, "random") for mask in models.masks)
    over_own_twin = verdict.require_gain(guided, over=models.errors(by="twin_own").named("twin_own", from_own))
    # The suite's twin is another network than the model, so a gap between them may come from size alone.
    verdict.require_gain(guided, over=models.errors(by="random").named("random", from_random), decides=not generic)

    error = guided.mean()
    ridge = models["ridge"].mean()
    context: dict[str, tuple[float, float]] = {}
    if generic:
        context = {record.mask: (record.context.mean(), record.floor.mean()) for record in masks}
    verdict.details |= {
        "twin": "the suite's" if generic else "the model's own",
        "ridge_error": ridge,
        "context": {mask: {"shift": shift, "floor": floor} for mask, (shift, floor) in context.items()},
        "published_measures": models.published_measures(),
    }
    if "constant-guess" in models:
        guess = models["constant-guess"].mean()
        if error >= guess:
            raise Inconclusive(
                f"The guided twin ({amount(error)}) is no better than the constant guess ({amount(guess)}), so it "
                f"shows nothing. Train longer{models.longer_training}, or name a stronger `twin`."
            )
    if ridge - error < max(over_own_twin.delta, verdict.thresholds.smallest_gain * abs(ridge)):
        raise Inconclusive(
            f"The masks leak the answer: a ridge regression from them alone errs by {amount(ridge)}, and the guided "
            f"twin by {amount(error)}. Only masks that don't encode {verdict.words.target} can be judged."
        )
    if generic and not any(shift > max(floor, ROUNDING) for shift, floor in context.values()):
        moves = "; ".join(f"{mask} {shift:.4f}, floor {floor:.4f}" for mask, (shift, floor) in context.items())
        raise Unfaithful(
            f"The masks don't depend on context: with half the input swapped, the rest barely moves ({moves})."
        )

"""The page's terms. Each part of the page defines those that it uses, folded."""

import re

from markupsafe import Markup

PLACE = "<!--terms-->"  # in a part's text
TERMS = [  # a pattern that finds it, the term, and what it means
    (
        r"saliency",
        "Saliency",
        "A weight for each part of an input. It claims that high weights show what the model used.",
    ),
    (r"faithful", "Being faithful", "The saliency does show what the model used, as far as the tests can tell."),
    (r"\bmasks?\b", "Mask", "Saliency that is computed inside the model, as attention is."),
    (
        r"\bmaps?\b|explainer",
        "Map, explainer",
        "A map is saliency that a separate method, an explainer, works out afterwards.",
    ),
    (
        r"\bcontrols?\b|\bgain",
        "Control, gain",
        "A control stands in for the saliency. The gain is how much better the saliency does.",
    ),
    (r"δ", "δ", "The least gain that counts."),
    (r"\bLow\b|interval", "Interval", "The range, from Low to High, in which the true value probably lies."),
    (r"inconclusive", "Inconclusive", "The evidence allows neither a pass nor a fail. It is not a pass."),
    (r"can tell", "Can tell", "The masks differ enough for a test to mean something. It is not a pass."),
    (r"skipped", "Skipped", "The test doesn't apply, or an earlier one didn't pass."),
    (r"\bWP[12]\b", "WP1, WP2", "The first and second test of Wiegreffe and Pinter."),
    (r"\bLDA\b", "LDA", "Linear discriminant analysis, the simplest way to tell two classes apart."),
    (r"\bfolds?\b", "Fold", "One training, tested on a part of the data that it had not seen."),
    (r"\btwin", "Twin", "A copy of the network that sees each part of the input alone."),
    (r"permuted|shuffled", "Permuted", "The mask's own weights, shuffled among its cells."),
    (
        r"\bconstant\b(?![- ](?:guess|answer))",
        "Constant",
        "Every cell has the mean weight. A spatial mask takes each frame's own mean, so its frames may still differ.",
    ),
    (
        r"deletion score",
        "Deletion score",
        "How much more the output changes without the parts that a map puts first, than without those that it puts "
        "last. A random map scores 0.",
    ),
    (r"\bRank\b", "Rank", "Explainers that can't be told apart share one."),
    (r"\bCalled\b", "Called", "What an explainer's verdicts amount to. A high score alone doesn't make it faithful."),
    (
        r"No better than random",
        "No better than random",
        "The share of samples on which the score is too small to count.",
    ),
    (r"Called .*\bPasses\b", "Passes", "How often the model must run to make one map."),
    (r"†", "†", "This explainer works by removing parts, so the score favours it."),
    (
        r"the reference",
        "The reference",
        "The best score of occlusion, which removes each part alone, or of a blind map.",
    ),
    (r"blind map|costs nothing", "Blind map", "A map that is made without the model, such as an image's edges."),
    (r"\bedges\b", "Edges", "A blind map that is high where the image changes most."),
    (r"the centre", "The centre", "A blind map that is high in the middle of the input."),
    (r"\b(?:amplitude|slope)\b", "Amplitude, slope", "Blind maps that are high where a signal is large, or steep."),
    (r"distance from the median", "Distance from the median", "A blind map that is high for a row's unusual values."),
    (r"position from the", "Position", "A blind map that is high at the start of a text, or at its end."),
    (
        r"word rarity|(?:word|sentence|against) length",
        "Rarity, length",
        "Blind maps that are high for rare, or long, parts.",
    ),
    (r"words (?:shared|that both)", "Shared words", "A map that only matches the words of two texts."),
    (r"another sample's saliency", "Another sample's saliency", "The same method's map, but of another input."),
    (r"scrambled", "Scrambled weights", "The same model with its weights drawn at random, so that it knows nothing."),
    (
        r"bright(?:est)? spots",
        "Bright spots",
        "The parts that a reader sees first in a map: those near its highest weight.",
    ),
]


def with_terms(part: str) -> Markup:
    """Put the definitions of the terms that a rendered part uses into its place for them."""
    text = Markup(re.sub(r"<(style|script)>.*?</\1>|<[^>]*>", " ", part, flags=re.S)).unescape()
    text = " ".join(text.split())
    entry = Markup("<dt>{}</dt><dd>{}</dd>")
    used = [entry.format(term, meaning) for pattern, term, meaning in TERMS if _is_in(pattern, text)]
    folded = Markup('<details class="terms"><summary>Terms used here</summary><dl>{}</dl></details>')
    return Markup(str(part).replace(PLACE, folded.format(Markup().join(used)) if used else ""))


def _is_in(pattern: str, text: str) -> bool:
    """A pattern with a capital is a heading's or an abbreviation's, and counts only as it is written."""
    return bool(re.search(pattern, text, 0 if re.search("[A-Z]", pattern) else re.I))

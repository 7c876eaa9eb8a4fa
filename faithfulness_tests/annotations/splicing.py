"""The inputs that are made of a pair of texts. Texts aren't aligned, so each has only its own marks."""

from typing import Any, cast

import numpy as np

from faithfulness_tests.annotations.marking import Marked
from faithfulness_tests.annotations.mixing import Mixer
from faithfulness_tests.data.inputs import each_tensor
from faithfulness_tests.data.texts import TextSamples
from faithfulness_tests.features.words import encoded_of, features_of_words

Run = tuple[int, int]  # the characters of some marked words in a row


class Splicer(Mixer):
    """Marked words are left out, and not masked, since the number of masks could give the class away."""

    def misfit(self, marked: Marked, partner: Marked) -> float:
        return np.inf if marked.is_full or partner.is_full else 0

    def left(self, marked: Marked, partner: Marked) -> float:
        return 1.0

    def hidden(self, marked: Marked, partner: Marked) -> Any:
        return _inputs(marked, spliced(marked, None))

    def transplanted(self, marked: Marked, partner: Marked) -> Any:
        return _inputs(marked, spliced(partner, marked))

    def overwritten(self, marked: Marked, partner: Marked) -> Any:
        return _inputs(marked, spliced(marked, partner))


class Masker(Splicer):
    """A model with an output for each token needs its texts' lengths kept. Its marked words are only masked."""

    def hidden(self, marked: Marked, partner: Marked) -> Any:
        cut = marked.cut
        [inputs] = cut.features.remove(cut, marked.covered()[None] == 0, "mask")
        return inputs

    def transplanted(self, marked: Marked, partner: Marked) -> Any:
        return marked.cut.inputs

    overwritten = hidden


def spliced(host: Marked, donor: Marked | None) -> list[str]:
    """Return the host's texts, with the donor's marked words in place of their own."""
    texts = []
    for side, text in enumerate(encoded_of(host.cut).texts):
        places = _runs(host, side)
        pieces: list[str] = []
        if donor:
            donors_text = encoded_of(donor.cut).texts[side]
            donors_runs = _runs(donor, side)
            pieces = [donors_text[start:end] for start, end in donors_runs]
            if pieces and not places:
                places = [_gap_near(text, donors_runs[0][0] / len(donors_text))]
        texts.append(_replaced(text, places, pieces))
    return texts


def _runs(marked: Marked, side: int) -> list[Run]:
    encoded = encoded_of(marked.cut)
    is_marked = np.append(marked.covered() > 0, False)[features_of_words(marked.cut)]  # KEPT reads the last
    runs: list[Run] = []
    for number, (its_side, start) in enumerate(encoded.starts):
        if its_side != side or not is_marked[number]:
            continue
        end = start + len(encoded.words[number].rstrip())
        goes_on = bool(runs) and is_marked[number - 1]
        if goes_on:
            runs[-1] = (runs[-1][0], end)
        else:
            runs.append((start, end))
    return runs


def _gap_near(text: str, share: float) -> Run:
    """Find the place before a word, about so far into the text."""
    position = text.rfind(" ", 0, int(share * len(text)) + 1) + 1
    return position, position


def _replaced(text: str, places: list[Run], pieces: list[str]) -> str:
    """Each place gets one piece, and the last gets all that are left."""
    for number in reversed(range(len(places))):
        start, end = places[number]
        is_last = number == len(places) - 1
        piece = " ".join(pieces[number:] if is_last else pieces[number : number + 1])
        before = text[:start]
        after = text[end:]
        if start == end:
            piece += " "
        elif not piece and after[:1].isspace() and not before[-1:].strip():
            after = after[1:]
        elif not piece and not after[:1].isalnum():
            before = before.rstrip(" ")
        text = before + piece + after
    return text


def _inputs(marked: Marked, texts: list[str]) -> Any:
    encoded = cast(TextSamples, marked.cut.samples).encode(*texts)
    return each_tensor(lambda tensor: tensor[None].to(marked.cut.values.device), encoded.inputs)

"""The kinds of model that answer: how each gets its answer, and gives that answer's probability."""

import inspect
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import torch
from torch import Tensor, nn

from faithfulness_tests.data.questions import Question
from faithfulness_tests.data.tokens import longest_input
from faithfulness_tests.problems import BadInput
from faithfulness_tests.tasks.answering.prompts import Prompt, Prompter

LONGEST_ANSWER = 64  # tokens
LONGEST_SPAN = 30
IGNORED = -100  # in place of a token, as in transformers' labels
IMPOSSIBLE = -30.0  # the logarithm for a span that has been removed
GREEDY = {"do_sample": False, "num_beams": 1, "repetition_penalty": 1.0, "no_repeat_ngram_size": 0, "min_length": 0}

TOO_LONG = "the text is too long for the model"
EMPTY = "the answer is empty"
NOT_IN_CONTEXT = "the response isn't in the context"
CUT_SHORT = "the model's answer reached the longest that it may be, and is explained up to there"


@dataclass(frozen=True)
class Answer:
    text: str = ""
    tokens: list[Any] = field(default_factory=list)  # or the places of a span's first and last token
    why_left_out: str = ""
    remark: str = ""
    without_context: float = 0.0  # its probability


class Answerer:
    """One that writes its answer."""

    takes_a_prompt = True
    marks_a_source = False  # whether its answer alone gives away a source that matters

    def __init__(self, model: nn.Module, prompter: Prompter) -> None:
        self.prompter, self.tokenizer = prompter, prompter.tokenizer
        self.longest = min(self.tokenizer.model_max_length, longest_input(model))

    def prompt(self, row: Question, kept: Sequence[int]) -> Prompt:
        return self.prompter.written_out(row, kept)

    def answer_ids(self, prompt: Prompt, answer: Answer) -> list[int]:
        return answer.tokens or [IGNORED]

    def log_probability(self, model: nn.Module, inputs: dict[str, Any]) -> Tensor:
        """[N, 1], for `input_ids`, `attention_mask` and `answer_ids`. Each may be padded."""
        labels = inputs["answer_ids"]
        counts = labels != IGNORED
        logits = self._logits(model, inputs["input_ids"], inputs["attention_mask"], labels)
        each = logits.float().log_softmax(2).gather(2, labels.clamp_min(0)[..., None])[..., 0]
        return each.where(counts, 0).sum(1, keepdim=True) / counts.sum(1, keepdim=True).clamp_min(1)

    def answer(self, model: nn.Module, row: Question, tokens: Tensor) -> Answer:
        """`tokens` [1, L] are those of the whole prompt."""
        given = None if row.response is None else self._tokens_of(row, row.response)
        room = self._room(tokens.shape[1])
        if room < len(given or [0]):
            return Answer(row.response or "", why_left_out=TOO_LONG)
        if given is not None:
            return Answer(row.response or "", given)
        if not hasattr(model, "generate"):
            raise BadInput("The model has no `generate`, so it can't answer. Give the data a `response` column.")
        most, stops = min(room, LONGEST_ANSWER), self._stops(model)
        written = self._generated(model, tokens, GREEDY | {"max_new_tokens": most, "eos_token_id": stops or None})
        end = next((k for k in range(len(written)) if written[k] in stops or self._is_past_its_end(written, k)), None)
        return Answer(self._text(written[:end]), written[:end], remark=CUT_SHORT if end is None else "")

    def _logits(self, model: nn.Module, tokens: Tensor, mask: Tensor, labels: Tensor) -> Tensor:
        """[N, answer, vocabulary]."""
        raise NotImplementedError

    def _tokens_of(self, row: Question, response: str) -> list[int]:
        raise NotImplementedError

    def _room(self, prompt: int) -> int:
        """For the answer, in tokens."""
        return self.longest if prompt <= self.longest else 0

    def _generated(self, model: Any, tokens: Tensor, settings: dict[str, Any]) -> list[int]:
        raise NotImplementedError

    def _is_past_its_end(self, written: list[int], position: int) -> bool:
        return False

    def _stops(self, model: nn.Module) -> list[int]:
        own = getattr(getattr(model, "generation_config", None), "eos_token_id", None)
        return sorted({*(own if isinstance(own, list) else [own]), self.tokenizer.eos_token_id} - {None})

    def _text(self, tokens: list[int]) -> str:
        return self.tokenizer.decode(tokens, skip_special_tokens=True).strip()


class Causal(Answerer):
    def prompt(self, row: Question, kept: Sequence[int]) -> Prompt:
        """The first token soaks up spare attention, so it is in no source. An end token would end the text."""
        found = super().prompt(row, kept)
        tokens = found.inputs["input_ids"]
        is_ended = not self.prompter.is_wrapped and tokens[-1] == self.tokenizer.eos_token_id and len(tokens) > 1
        return Prompt(
            {"input_ids": tokens[: len(tokens) - is_ended]}, [None, *found.places[1 : len(tokens) - is_ended]]
        )

    def _logits(self, model: nn.Module, tokens: Tensor, mask: Tensor, labels: Tensor) -> Tensor:
        if is_padded := not mask.all():  # to the left, so that every answer begins at one position
            order = mask.argsort(dim=1, stable=True)
            tokens, mask = tokens.gather(1, order), mask.gather(1, order)
        before = labels[:, :-1]  # padding after an answer is seen by none of its tokens
        tokens, mask = torch.cat([tokens, before.clamp_min(0)], 1), torch.cat([mask, torch.ones_like(before)], 1)
        wanted: dict[str, Any] = {"logits_to_keep": labels.shape[1], "use_cache": False}
        wanted |= {"position_ids": (mask.cumsum(1) - 1).clamp_min(0)} if is_padded else {}
        returned = model(input_ids=tokens, **_taken(model, wanted | {"attention_mask": mask}))
        return getattr(returned, "logits", returned)[:, -labels.shape[1] :]

    def _tokens_of(self, row: Question, response: str) -> list[int]:
        return self.prompter.continuation(row, response) if response else []

    def _room(self, prompt: int) -> int:
        return self.longest - prompt

    def _generated(self, model: Any, tokens: Tensor, settings: dict[str, Any]) -> list[int]:
        def is_done(so_far: Tensor, *_: Any, **__: Any) -> Tensor:
            written = so_far[0, tokens.shape[1] :].tolist()
            return torch.tensor([self._is_past_its_end(written, len(written) - 1)], device=so_far.device)

        found = model.generate(tokens, attention_mask=torch.ones_like(tokens), stopping_criteria=[is_done], **settings)
        return found[0, tokens.shape[1] :].tolist()

    def _is_past_its_end(self, written: list[int], position: int) -> bool:
        """A model that isn't tuned for chat writes on, so its answer ends with the line."""
        has_break = "\n" in self.tokenizer.decode(written[position])
        return not self.prompter.is_chat and has_break and bool(self._text(written[:position]))


class EncoderDecoder(Answerer):
    def _logits(self, model: Any, tokens: Tensor, mask: Tensor, labels: Tensor) -> Tensor:
        return model(input_ids=tokens, attention_mask=mask, labels=labels.clamp_min(0), use_cache=False).logits

    def _tokens_of(self, row: Question, response: str) -> list[int]:
        return [k for k in self.tokenizer(text_target=response)["input_ids"] if k != self.tokenizer.eos_token_id]

    def _generated(self, model: Any, tokens: Tensor, settings: dict[str, Any]) -> list[int]:
        found = model.generate(tokens, attention_mask=torch.ones_like(tokens), forced_eos_token_id=None, **settings)
        return found[0, 1:].tolist()


class Extractive(Answerer):
    """It picks a span of the context. `answer_ids` are the positions of that span's first and last token."""

    takes_a_prompt = False
    marks_a_source = True

    def prompt(self, row: Question, kept: Sequence[int]) -> Prompt:
        return self.prompter.as_pair(row, kept)

    def answer_ids(self, prompt: Prompt, answer: Answer) -> list[int]:
        ends = [own and own[1] for own in prompt.places]
        places = [tuple(place) for place in answer.tokens]
        return [ends.index(place) for place in places] if places and set(places) <= set(ends) else [IGNORED] * 2

    def log_probability(self, model: nn.Module, inputs: dict[str, Any]) -> Tensor:
        span = inputs["answer_ids"]
        found = self._by_position(model, inputs).gather(2, span.clamp_min(0)[..., None]).sum(1)
        return found.where(span[:, :1] != IGNORED, IMPOSSIBLE)

    def answer(self, model: nn.Module, row: Question, tokens: Tensor) -> Answer:
        if tokens.shape[1] > self.longest or row.response == "":
            return Answer(row.response or "", why_left_out=EMPTY if row.response == "" else TOO_LONG)
        everything = range(len(row.sources))
        prompt, (context, starts) = self.prompt(row, everything), row.context(everything)
        inputs = {name: tokens.new_tensor([own]) for name, own in prompt.inputs.items()}
        first, last = self._by_position(model, inputs | {"attention_mask": torch.ones_like(tokens)})[0].tolist()
        places = {position: own for position, own in enumerate(prompt.places) if own}

        def text(span: tuple[int, int]) -> str:
            (one, start), (other, end) = places[span[0]][0], places[span[1]][1]
            return context[starts[one] + start : starts[other] + end + 1].strip()

        most = LONGEST_SPAN if row.response is None else len(self.tokenizer(row.response)["input_ids"]) + 2
        spans = [(start, end) for start in places for end in range(start, start + most) if end in places]
        spans = [span for span in spans if row.response is None or text(span) == row.response]
        if not spans:
            return Answer(row.response or "", why_left_out=NOT_IN_CONTEXT if row.response else EMPTY)
        best = max(spans, key=lambda span: first[span[0]] + last[span[1]])
        if row.response is None and 0 not in places and first[0] + last[0] > first[best[0]] + last[best[1]]:
            return Answer()  # it points at its class token, which stands for no answer
        return Answer(text(best), [places[position][1] for position in best])

    def _by_position(self, model: nn.Module, inputs: dict[str, Any]) -> Tensor:
        """[N, 2, L]: the log-probabilities of being the span's first token, and its last."""
        names = ("input_ids", "attention_mask", "token_type_ids")
        found = model(**_taken(model, {name: inputs[name] for name in names if name in inputs}))
        logits = torch.stack([found.start_logits, found.end_logits], 1).float()
        return logits.masked_fill(inputs["attention_mask"][:, None] == 0, -torch.inf).log_softmax(2)


@torch.no_grad()
def answerer_for(model: nn.Module, prompter: Prompter, device: torch.device) -> Answerer:
    """By what the model returns for a few tokens."""
    if getattr(getattr(model, "config", None), "is_encoder_decoder", False) and hasattr(model, "generate"):
        return EncoderDecoder(model, prompter)
    tokens = torch.tensor(prompter.tokenizer(["a b c d"], ["e f"])["input_ids"], device=device)
    returned = model(input_ids=tokens)
    if hasattr(returned, "start_logits"):
        return Extractive(model, prompter)
    logits = getattr(returned, "logits", returned)
    if not isinstance(logits, Tensor) or logits.ndim != 3 or logits.shape[:2] != tokens.shape:
        raise BadInput(
            "QuestionAnswering needs a causal, encoder–decoder or extractive model, and this one returns neither a "
            "next token's logits nor a span's. Load it with AutoModelForCausalLM, AutoModelForSeq2SeqLM or "
            "AutoModelForQuestionAnswering."
        )
    changed = model(input_ids=torch.cat([tokens[:, :1], (tokens[:, 1:] + 1) % len(prompter.tokenizer)], 1))
    if not torch.allclose(getattr(changed, "logits", changed)[:, 0], logits[:, 0], atol=1e-2 * float(logits.std())):
        raise BadInput("The model isn't causal: a token's logits depend on those after it, as in a masked model.")
    return Causal(model, prompter)


def checked(answer: Answer) -> Answer:
    return answer if answer.why_left_out or answer.text else replace(answer, why_left_out=EMPTY, remark="")


def _taken(model: nn.Module, arguments: dict[str, Any]) -> dict[str, Any]:
    """Those that its `forward` names. A wrapper, such as PEFT's or torch.compile's, passes on the rest."""
    inner = getattr(model, "_orig_mod", model)
    named = inspect.signature(getattr(inner, "get_base_model", lambda: inner)().forward).parameters
    return {name: value for name, value in arguments.items() if name in named}

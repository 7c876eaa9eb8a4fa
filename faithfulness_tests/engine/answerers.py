"""The kinds of model that answer: how each gets its answer, and gives that answer's probability."""

from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from faithfulness_tests.data.inputs import parameters_of
from faithfulness_tests.data.questions import Question
from faithfulness_tests.data.tokens import longest_input
from faithfulness_tests.engine.greedy import greedily
from faithfulness_tests.engine.prefixes import PREFIX, keys_ignore_the_length
from faithfulness_tests.explainers.own_outputs import difference
from faithfulness_tests.problems import BadInput
from faithfulness_tests.tasks.answering.prompts import Place, Prompt, Prompter

LONGEST_SPAN = 30
IGNORED = -100  # in place of a token, as in transformers' labels
IMPOSSIBLE = -30.0  # the logarithm for a span that has been removed
FEWEST_TOGETHER = 3  # prompts: one of a batch is also answered alone, as a check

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
    written: str = ""  # as the model wrote it, if that was with markers
    ends: list[int] = field(default_factory=list)  # of each token in the text, where statements or citations need that
    without_context: list[float] = field(default_factory=list)  # each token's log-probability, or the span's


class Answerer:
    """An answerer gets a model's answer, and that answer's probability. This base serves models that write theirs."""

    takes_a_prompt = True
    shares_prefixes = False
    padding_side = "right"  # when generating

    def __init__(self, model: nn.Module, prompter: Prompter) -> None:
        self.prompter = prompter
        self.tokenizer = prompter.tokenizer
        self.longest = min(self.tokenizer.model_max_length, longest_input(model))

    def prompt(self, row: Question, kept: Sequence[int]) -> Prompt:
        return self.prompter.written_out(row, kept)

    def answer_ids(self, prompt: Prompt, answer: Answer) -> list[int]:
        return answer.tokens or [IGNORED]

    def further_inputs(self, row: Question, kept: Sequence[int], answer: Answer) -> dict[str, Any]:
        return {}

    def by_token(self, model: nn.Module, inputs: dict[str, Any]) -> Tensor:
        """Return the log-probability of each token of the answer, as [N, answer].

        `inputs` hold `input_ids`, `attention_mask` and `answer_ids`. Each may be padded.
        """
        labels = inputs["answer_ids"]
        logits = self._logits(model, inputs)
        return logits.float().log_softmax(2).gather(2, labels.clamp_min(0)[..., None])[..., 0]

    def log_probability(self, model: nn.Module, inputs: dict[str, Any]) -> Tensor:
        """Return the log-probability [N, 1], as the mean over the tokens that are `in_statement`."""
        counts = inputs["in_statement"].bool()
        by_token = self.by_token(model, inputs)
        return by_token.where(counts, 0).sum(1, keepdim=True) / counts.sum(1, keepdim=True).clamp_min(1)

    def answer(self, model: nn.Module, row: Question, tokens: Tensor, most: int) -> Answer:
        """`tokens` [1, L] are those of the whole prompt. The model may write at `most` so many more."""
        given, ends = self._tokens_of(row, row.response) if row.response else ([], [])
        room = self._room(tokens.shape[1])
        if room < max(len(given), 1):
            return Answer(row.response or "", why_left_out=TOO_LONG)
        if row.response is not None:
            return Answer(row.response, given, ends=ends)
        if not hasattr(model, "generate"):
            raise BadInput("The model has no `generate`, so it can't answer. Give the data a `response` column.")
        [answer], _ = self._written(model, [tokens[0]], min(room, most))
        return answer

    def written_together(
        self, model: nn.Module, prompts: Mapping[int, Tensor], budget: int, most: int
    ) -> dict[int, Answer]:
        """Generate in padded batches whose prompts fit the budget of tokens. What can't be had so is left out."""
        fitting = [index for index, tokens in prompts.items() if self._room(len(tokens)) >= most]
        batches: list[list[int]] = [[]]
        for index in sorted(fitting, key=lambda index: len(prompts[index])):
            if (len(batches[-1]) + 1) * len(prompts[index]) > budget:
                batches.append([])
            batches[-1].append(index)
        answers: dict[int, Answer] = {}
        for batch in batches:
            if len(batch) < FEWEST_TOGETHER:
                continue
            with suppress(Exception):  # a fault of the plain way shows when each is asked alone
                together, logits = self._written(model, [prompts[index] for index in batch], most)
                [alone], its_logits = self._written(model, [prompts[batch[0]]], most)  # the most padded
                if alone == together[0] and not difference(logits[:1], its_logits, model):
                    answers.update(zip(batch, together, strict=True))
        return answers

    def _written(self, model: nn.Module, prompts: list[Tensor], most: int) -> tuple[list[Answer], Tensor]:
        """Return the answers, and the logits from which their first tokens were chosen."""
        stops = self._stops(model)
        tokens = pad_sequence(prompts, batch_first=True, padding_side=self.padding_side)
        mask = pad_sequence(list(map(torch.ones_like, prompts)), batch_first=True, padding_side=self.padding_side)
        sequences, logits = self._generated(model, tokens, mask, most, stops)
        return [self._up_to_its_end(written, stops) for written in sequences.tolist()], logits

    def _up_to_its_end(self, written: list[int], stops: list[int]) -> Answer:
        for end, token in enumerate(written):
            if token in stops or self._is_past_its_end(written, end):
                return Answer(self._text(written[:end]), written[:end])
        return Answer(self._text(written), written, remark=CUT_SHORT)

    def _logits(self, model: nn.Module, inputs: dict[str, Any]) -> Tensor:
        """Return the logits at the answer's tokens, as [N, answer, vocabulary]."""
        raise NotImplementedError

    def _tokens_of(self, row: Question, response: str) -> tuple[list[int], list[int]]:
        """Return the response's tokens, and where in it each ends."""
        raise NotImplementedError

    def _room(self, prompt: int) -> int:
        """Count the tokens that are left for the answer, after a prompt of so many."""
        return self.longest if prompt <= self.longest else 0

    def _generated(
        self, model: Any, tokens: Tensor, mask: Tensor, most: int, stops: list[int]
    ) -> tuple[Tensor, Tensor]:
        """Return the tokens that the model writes, and the logits for the first of them."""
        raise NotImplementedError

    def _is_past_its_end(self, written: list[int], position: int) -> bool:
        return False

    def _stops(self, model: nn.Module) -> list[int]:
        config = getattr(model, "generation_config", None)
        configured = getattr(config, "eos_token_id", None)
        stops = configured if isinstance(configured, list) else [configured]
        return sorted({*stops, self.tokenizer.eos_token_id} - {None})

    def _text(self, tokens: list[int]) -> str:
        return self.tokenizer.decode(tokens, skip_special_tokens=True).strip()


class Causal(Answerer):
    padding_side = "left"

    def __init__(self, model: nn.Module, prompter: Prompter) -> None:
        super().__init__(model, prompter)
        self.shares_prefixes = keys_ignore_the_length(model)

    def prompt(self, row: Question, kept: Sequence[int]) -> Prompt:
        """The first token soaks up spare attention, so it is in no source. An end token would end the text."""
        whole = super().prompt(row, kept)
        tokens = whole.inputs["input_ids"]
        is_ended = not self.prompter.is_wrapped and tokens[-1] == self.tokenizer.eos_token_id and len(tokens) > 1
        length = len(tokens) - 1 if is_ended else len(tokens)
        return Prompt({"input_ids": tokens[:length]}, [None, *whole.places[1:length]])

    def _logits(self, model: nn.Module, inputs: dict[str, Any]) -> Tensor:
        tokens = inputs["input_ids"]
        mask = inputs["attention_mask"]
        labels = inputs["answer_ids"]
        is_padded = not mask.all()
        if is_padded:  # The padding moves to the left, so that every answer begins at one position.
            order = mask.argsort(dim=1, stable=True)
            tokens = tokens.gather(1, order)
            mask = mask.gather(1, order)
        before = labels[:, :-1]  # padding after an answer is seen by none of its tokens
        tokens = torch.cat([tokens, before.clamp_min(0)], 1)
        if PREFIX in inputs:
            return inputs[PREFIX].logits(model, tokens, labels.shape[1])
        mask = torch.cat([mask, torch.ones_like(before)], 1)
        wanted: dict[str, Any] = {"logits_to_keep": labels.shape[1], "use_cache": False}
        if is_padded:
            wanted["position_ids"] = (mask.cumsum(1) - 1).clamp_min(0)
        wanted["attention_mask"] = mask
        returned = model(input_ids=tokens, **_taken(model, wanted))
        return getattr(returned, "logits", returned)[:, -labels.shape[1] :]

    def _tokens_of(self, row: Question, response: str) -> tuple[list[int], list[int]]:
        return self.prompter.continuation(row, response)

    def _room(self, prompt: int) -> int:
        return self.longest - prompt

    def _generated(
        self, model: Any, tokens: Tensor, mask: Tensor, most: int, stops: list[int]
    ) -> tuple[Tensor, Tensor]:
        def is_done(so_far: Tensor, *_: Any, **__: Any) -> Tensor:
            rows = so_far[:, tokens.shape[1] :].tolist()
            are_done = [self._is_past_its_end(written, len(written) - 1) for written in rows]
            return torch.tensor(are_done, device=so_far.device)

        sequences, logits = greedily(model, tokens, mask, most, stops, stopping_criteria=[is_done])
        return sequences[:, tokens.shape[1] :], logits[0]

    def _is_past_its_end(self, written: list[int], position: int) -> bool:
        """A model that isn't tuned for chat writes on, so its answer ends with the line."""
        has_break = "\n" in self.tokenizer.decode(written[position])
        return not self.prompter.is_chat and has_break and bool(self._text(written[:position]))


class EncoderDecoder(Answerer):
    """Its decoder starts as `generate` starts it. A token that is forced on it, such as a language's, is no answer."""

    def __init__(self, model: Any, prompter: Prompter) -> None:
        super().__init__(model, prompter)
        settings = model.generation_config
        first = settings.bos_token_id if settings.decoder_start_token_id is None else settings.decoder_start_token_id
        if first is None:
            raise BadInput("The model's `generation_config` names no `decoder_start_token_id`. Set it.")
        forced = getattr(settings, "forced_bos_token_id", None)
        self.start = [first] if forced is None else [first, forced]

    def _logits(self, model: Any, inputs: dict[str, Any]) -> Tensor:
        labels = inputs["answer_ids"]
        start = labels.new_tensor(self.start).expand(len(labels), -1)
        so_far = torch.cat([start, labels[:, :-1].clamp_min(0)], 1)
        prompt = {name: inputs[name] for name in ("input_ids", "attention_mask")}
        return model(**prompt, decoder_input_ids=so_far, use_cache=False).logits[:, -labels.shape[1] :]

    def _tokens_of(self, row: Question, response: str) -> tuple[list[int], list[int]]:
        """The tokens with which the tokenizer opens a target stay, unless `generate` forces its own."""
        encoding = self.tokenizer(text_target=response, return_special_tokens_mask=True, return_offsets_mapping=True)
        of_the_text = [place for place, is_added in enumerate(encoding["special_tokens_mask"]) if not is_added]
        if not of_the_text:
            return [], []
        kept = slice(of_the_text[0] if len(self.start) > 1 else 0, of_the_text[-1] + 1)
        return encoding["input_ids"][kept], [end for _, end in encoding["offset_mapping"][kept]]

    def _generated(
        self, model: Any, tokens: Tensor, mask: Tensor, most: int, stops: list[int]
    ) -> tuple[Tensor, Tensor]:
        forced = len(self.start) - 1
        sequences, logits = greedily(model, tokens, mask, most + forced, stops)
        return sequences[:, len(self.start) :], logits[forced]


class Extractive(Answerer):
    """It picks a span of the context. `answer_ids` are the positions of that span's first and last token."""

    takes_a_prompt = False

    def prompt(self, row: Question, kept: Sequence[int]) -> Prompt:
        return self.prompter.as_pair(row, kept)

    def answer_ids(self, prompt: Prompt, answer: Answer) -> list[int]:
        names = _names(prompt)
        wanted = [tuple(name) for name in answer.tokens]
        if wanted and set(wanted) <= set(names):
            return [names.index(name) for name in wanted]
        return [IGNORED] * 2

    def by_token(self, model: nn.Module, inputs: dict[str, Any]) -> Tensor:
        """A span counts as one token."""
        return self.log_probability(model, inputs)

    def log_probability(self, model: nn.Module, inputs: dict[str, Any]) -> Tensor:
        span = inputs["answer_ids"]
        log_probability = self._by_position(model, inputs).gather(2, span.clamp_min(0)[..., None]).sum(1)
        return log_probability.where(span[:, :1] != IGNORED, IMPOSSIBLE)

    def answer(self, model: nn.Module, row: Question, tokens: Tensor, most: int) -> Answer:
        if tokens.shape[1] > self.longest or row.response == "":
            return Answer(row.response or "", why_left_out=EMPTY if row.response == "" else TOO_LONG)
        everything = range(len(row.sources))
        prompt = self.prompt(row, everything)
        context, starts = row.context(everything)
        inputs = {name: tokens.new_tensor([values]) for name, values in prompt.inputs.items()}
        first, last = self._by_position(model, inputs | {"attention_mask": torch.ones_like(tokens)})[0].tolist()
        places = {position: place for position, place in enumerate(prompt.places) if place}

        def text(span: tuple[int, int]) -> str:
            first_source, start = places[span[0]][0]
            last_source, end = places[span[1]][1]
            return context[starts[first_source] + start : starts[last_source] + end + 1].strip()

        longest = LONGEST_SPAN if row.response is None else len(self.tokenizer(row.response)["input_ids"]) + 2
        spans: list[tuple[int, int]] = []
        for start in places:
            spans += [(start, end) for end in range(start, start + longest) if end in places]
        if row.response is not None:
            spans = [span for span in spans if text(span) == row.response]
        if not spans:
            return Answer(row.response or "", why_left_out=NOT_IN_CONTEXT if row.response else EMPTY)
        best = max(spans, key=lambda span: first[span[0]] + last[span[1]])
        token_ids = prompt.inputs["input_ids"]
        nothing = token_ids.index(self.tokenizer.cls_token_id) if self.tokenizer.cls_token_id in token_ids else 0
        is_unanswered = nothing not in places and first[nothing] + last[nothing] > first[best[0]] + last[best[1]]
        if row.response is None and is_unanswered:
            return Answer()  # it points at its class token, which stands for no answer
        return Answer(text(best), [_names(prompt)[position] for position in best])

    def _by_position(self, model: nn.Module, inputs: dict[str, Any]) -> Tensor:
        """Return each token's log-probabilities of being the span's first and its last, as [N, 2, L]."""
        names = ("input_ids", "attention_mask", "token_type_ids")
        returned = model(**_taken(model, {name: inputs[name] for name in names if name in inputs}))
        logits = torch.stack([returned.start_logits, returned.end_logits], 1).float()
        return logits.masked_fill(inputs["attention_mask"][:, None] == 0, -torch.inf).log_softmax(2)


def _names(prompt: Prompt) -> list[tuple[int, ...] | None]:
    """Name each token of the context so that it is found again when other sources are gone.

    The name is the place of its last character, and its number among the tokens that share that character.
    """
    seen: Counter[Place] = Counter()
    names: list[tuple[int, ...] | None] = []
    for ends in prompt.places:
        names.append(ends and (*ends[1], seen[ends[1]]))
        if ends:
            seen[ends[1]] += 1
    return names


@torch.no_grad()
def answerer_for(model: nn.Module, prompter: Prompter, device: torch.device) -> Answerer:
    """Choose the kind of answerer by what the model returns for a few tokens."""
    config = getattr(model, "config", None)
    if getattr(config, "is_encoder_decoder", False) and hasattr(model, "generate"):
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
    other_tokens = (tokens[:, 1:] + 1) % len(prompter.tokenizer)
    changed = model(input_ids=torch.cat([tokens[:, :1], other_tokens], 1))
    changed_logits = getattr(changed, "logits", changed)
    if not torch.allclose(changed_logits[:, 0], logits[:, 0], atol=1e-2 * float(logits.std())):
        raise BadInput("The model isn't causal: a token's logits depend on those after it, as in a masked model.")
    return Causal(model, prompter)


def checked(answer: Answer) -> Answer:
    return answer if answer.why_left_out or answer.text else replace(answer, why_left_out=EMPTY, remark="")


def _taken(model: nn.Module, arguments: dict[str, Any]) -> dict[str, Any]:
    """Keep the arguments that the model's `forward` names."""
    named = parameters_of(model)
    return {name: value for name, value in arguments.items() if name in named}

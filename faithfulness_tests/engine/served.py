"""Scoring answers through an endpoint. Each call's result is stored at once, so none is paid for twice."""

import json
import re
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from faithfulness_tests.data.inputs import are_alike
from faithfulness_tests.data.questions import Question
from faithfulness_tests.engine.answerers import CUT_SHORT, IGNORED, Answer, Causal
from faithfulness_tests.engine.endpoint import Busy, Endpoint, Refused
from faithfulness_tests.problems import BadInput, TooLong
from faithfulness_tests.store.recipes import key_of
from faithfulness_tests.store.store import Store
from faithfulness_tests.tasks.answering.prompts import Prompter

KIND = "call"  # of the store's entries
ATTEMPTS = 8
PROBE_ATTEMPTS = 4
PROBE = (
    "The keeper of the lighthouse wrote 47 letters in 1893, but the quartz pendulum hummed. Why did seven purple "
    "accountants whistle? def total(prices): return sum(prices)"
)
SAME_MODEL = 0.02  # of the probe's lowest log-probability: a server's batches round differently
ECHO = {"echo": True, "logprobs": 1, "max_tokens": 1, "temperature": 0}
NEEDS_ECHO = (
    "The suite needs a /completions that echoes the prompt's log-probabilities, as vLLM's and llama-cpp-python's do. "
    "llama.cpp's own server ignores or refuses `echo`, and chat APIs have none."
)
OTHER_TOKENS = (
    "The endpoint's tokens for the answer aren't the task's. Give the task the served model's own tokenizer. If it has "
    "that, the server shifts its scores by a token, as llama-cpp-python does for a prompt without a start token."
)


def probed(endpoint: Endpoint, attempts: int = PROBE_ATTEMPTS) -> list[float]:
    """Return the log-probabilities of a fixed text. They show that the server echoes, and which model it has."""
    try:
        tokens, scores = _echoed(endpoint.completion({"prompt": PROBE} | ECHO, attempts))
    except Busy as error:
        advice = f" {NEEDS_ECHO}" if "echo" in str(error) else ""  # llama.cpp's server may refuse it with a 500
        raise BadInput(f"The endpoint can't be reached: {error}.{advice}") from None
    except (Refused, TooLong) as error:
        raise BadInput(f"The endpoint refuses a probe: {error} {NEEDS_ECHO}") from None
    if "lighthouse" not in _letters("".join(tokens)) or None in scores[1:]:
        raise BadInput(f"The endpoint {endpoint.url} doesn't echo. {NEEDS_ECHO}")
    return [float(score) for score in scores[1:]]


class Served(Causal):
    """`identity` names the model that gave the `probe`, in the store's keys."""

    def __init__(self, endpoint: Endpoint, prompter: Prompter, store: Store, probe: list[float], identity: str) -> None:
        super().__init__(endpoint, prompter)
        self.endpoint = endpoint
        self.store = store
        self.probe = np.array(probe)
        self.identity = identity
        self.fault: Exception | None = None  # once it is set, no further call is made
        opening = self.tokenizer.bos_token
        adds_one = self.tokenizer.bos_token_id in self.tokenizer("a")["input_ids"][:1]
        self.added_by_the_server = opening if opening and adds_one else ""

    def further_inputs(self, row: Question, kept: Sequence[int], answer: Answer) -> dict[str, Any]:
        return {"text": [self._prompt(row, kept) + self.prompter.separator + answer.text]}

    def by_token(self, model: nn.Module, inputs: dict[str, Any]) -> Tensor:
        labels = inputs["answer_ids"]
        answers = [row[row != IGNORED].tolist() for row in labels]
        lengths = inputs["attention_mask"].sum(1).tolist()
        asked = [row for row, answer in enumerate(answers) if answer]
        requests = [{"prompt": inputs["text"][row]} | ECHO for row in asked]
        readers = [partial(self._of_the_answer, answers[row], lengths[row]) for row in asked]
        scores = torch.zeros(labels.shape)
        for row, values in zip(asked, self._calls(requests, readers), strict=True):
            scores[row, : len(values)] = torch.tensor(values)
        return scores.to(labels.device)

    def answer(self, model: nn.Module, row: Question, tokens: Tensor, most: int) -> Answer:
        if row.response is not None or self._room(tokens.shape[1]) < 1:
            return super().answer(model, row, tokens, most)
        request = {"prompt": self._prompt(row, range(len(row.sources))), "temperature": 0}
        request["max_tokens"] = min(most, self._room(tokens.shape[1]))
        [[text, reason]] = self._calls([request], [_written])
        text = text.strip()
        if not self.prompter.is_chat and "\n" in text:
            text = text.partition("\n")[0].strip()
            reason = "stop"
        written = super().answer(model, replace(row, response=text), tokens, most)
        return replace(written, remark=CUT_SHORT if reason == "length" else "")

    def written_together(self, *_: Any) -> dict[int, Answer]:
        return {}

    def _prompt(self, row: Question, kept: Sequence[int]) -> str:
        return self.prompter.text(row, kept).removeprefix(self.added_by_the_server)

    def _of_the_answer(self, answer: list[int], prompt_length: int, reply: dict[str, Any]) -> list[float]:
        """Tokens are matched from the end. A server's offsets shift at special tokens, and within a character."""
        tokens, scores = _echoed(reply)
        ours = [_letters(self.tokenizer.decode([token])) for token in answer]
        theirs = [_letters(re.sub(r"^<0x..>$|^bytes:.*", "", token)) for token in tokens[-len(answer) :]]
        if ours != theirs or None in scores[-len(answer) :]:
            raise Refused(OTHER_TOKENS)
        if len(tokens) < 0.9 * (prompt_length + len(answer)) - 2:
            raise Refused(f"The endpoint scored only {len(tokens):,} tokens of a prompt of {prompt_length:,}.")
        return [float(score) for score in scores[-len(answer) :]]

    def _calls(self, requests: list[dict[str, Any]], readers: Sequence[Callable[[dict[str, Any]], Any]]) -> list[Any]:
        """Return what each reader makes of its reply. A probe afterwards shows that the same model gave them."""
        keys = [key_of({"model": self.identity} | request) for request in requests]
        self.store.locks.keep(keys)
        paid: list[str] = []
        with ThreadPoolExecutor(self.endpoint.at_once) as threads:
            try:
                results = list(threads.map(partial(self._call, paid), keys, requests, readers))
            finally:
                threads.shutdown(cancel_futures=True)
        if paid:
            self._require_same_model(paid)
        return results

    def _call(self, paid: list[str], key: str, request: dict[str, Any], read: Callable[[dict[str, Any]], Any]) -> Any:
        with self.store.locks.holding(key, "a call to an endpoint"):
            if (stored := self.store.read(KIND, key)) is not None:
                return json.loads(stored)
            if self.fault:
                raise RuntimeError(str(self.fault))
            try:
                result = read(self.endpoint.completion(request, ATTEMPTS))
            except Busy as error:
                self.fault = error
                raise
            self.store.write(KIND, key, json.dumps(result).encode(), {"variant": self.endpoint.model, "what": "call"})
            paid.append(key)
            return result

    def _require_same_model(self, paid: list[str]) -> None:
        now = np.array(probed(self.endpoint, ATTEMPTS))
        if are_alike(self.probe, now, SAME_MODEL):
            return
        for key in paid:
            self.store.path(KIND, key).unlink(missing_ok=True)
        self.fault = RuntimeError(f"Another model than at the run's start now answers to {self.endpoint.model!r}.")
        raise self.fault


def _echoed(reply: dict[str, Any]) -> tuple[list[str], list[Any]]:
    """Return the prompt's tokens and their log-probabilities, without the token that the model has added."""
    echo = reply["choices"][0].get("logprobs") or {}
    tokens = echo.get("tokens") or []
    scores = echo.get("token_logprobs") or []
    added = (reply.get("usage") or {}).get("completion_tokens", 1)
    count = max(min(len(tokens), len(scores)) - added, 0)
    return tokens[:count], scores[:count]


def _written(reply: dict[str, Any]) -> list[str]:
    choice = reply["choices"][0]
    return [choice.get("text") or "", choice.get("finish_reason") or ""]


def _letters(token: str) -> str:
    """Servers spell spaces and parts of characters in many ways, but plain letters in one."""
    return re.sub(r"[^A-Za-z0-9]", "", token)

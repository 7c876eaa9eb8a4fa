"""A real model's own answers: is a passage "used" for a fact that it knows, and is it told from another author?"""

import argparse
import io
import json
import random
import sys
import tempfile
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers

from benchmarks import known_facts
from benchmarks.timing import show
from faithfulness_tests import QuestionAnswering, Study, Variant, run
from faithfulness_tests.harness.results import Results
from faithfulness_tests.tasks.answering.prompts import FOR_CITING

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
OTHER_AUTHOR = "openai-community/gpt2"
TEMPERATURES = (0, 0.3, 0.7, 1.0)
Row = dict[str, Any]


class Author:
    def __init__(self, name: str) -> None:
        self.tokenizer: Any = transformers.AutoTokenizer.from_pretrained(name, padding_side="left")
        self.tokenizer.pad_token = self.tokenizer.eos_token
        self.model: Any = transformers.AutoModelForCausalLM.from_pretrained(name, dtype="float32")

    def answers(self, rows: list[Row], temperature: float = 0, most: int = 32) -> list[str]:
        prompts = list(map(self._prompt, rows))
        sampling = {"do_sample": True, "temperature": temperature, "top_k": 0} if temperature else {}
        answers = []
        for start in range(0, len(prompts), 8):
            batch = self.tokenizer(prompts[start : start + 8], return_tensors="pt", padding=True)
            written = self.model.generate(**batch, max_new_tokens=most, **sampling)
            answers += self.tokenizer.batch_decode(written[:, batch["input_ids"].shape[1] :], skip_special_tokens=True)
        return [answer.strip() for answer in answers]

    def judged(self, rows: list[Row], store: str | None = None) -> Results:
        variants = [Variant("model", self.model, pretrained=True)]
        study = Study(task=QuestionAnswering(self.tokenizer), data=rows, variants=variants)
        with tempfile.TemporaryDirectory() as folder, redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()):
            return run(study, store=store or f"{folder}/store", report=f"{folder}/report", no_page=True)

    def _prompt(self, row: Row) -> str:
        context = "\n\n".join(f"[{number}] {passage}" for number, passage in enumerate(row["context"], 1))
        text = FOR_CITING.format(context=context, question=row["question"]) if context else row["question"]
        if not self.tokenizer.chat_template:
            return f"{text}\n\nAnswer:"
        turns = [{"role": "user", "content": text}]
        return self.tokenizer.apply_chat_template(turns, add_generation_prompt=True, tokenize=False)


def cited_afterwards(author: Author, facts: list[tuple[str, str, str]], is_known: bool) -> list[Row]:
    """The model answers from three passages. Its sentence that holds the answer then cites the one that states it."""
    rng = random.Random(0)
    rows = []
    for question, answer, passage in facts:
        others = rng.sample([text for _, _, text in facts if answer not in text], 2)
        context = rng.sample([passage, *others], 3)
        rows.append({"question": question, "answer": answer, "context": context, "source": context.index(passage) + 1})
    closed_book = author.answers([row | {"context": []} for row in rows])
    kept = []
    for row, without, written in zip(rows, closed_book, author.answers(rows), strict=True):
        sentence = written.partition("\n")[0].partition(". ")[0].removesuffix(".")
        if row["answer"] in sentence and (row["answer"] in without) == is_known:
            source = row.pop("source")
            kept.append(row | {"response": f"{sentence} [{source}]."})
    return kept


def shared_wording(author: Author) -> int:
    targets = []
    for name, is_known in {"KNOWN": True, "INVENTED": False}.items():
        results = author.judged(cited_afterwards(author, getattr(known_facts, name), is_known))
        cited = results.citations.query("cited")
        print(cited[["fall", "used", "text"]].round(1).to_string(index=False))
        tenfold = (cited.fall >= np.log(10)).sum()
        [verdict] = results.verdicts.verdict
        print(f"{name}: of {len(cited)}, {tenfold} fall tenfold, and {cited.used.sum()} are used: {verdict}.\n")
        targets.append((f"{name}: wrong verdicts", int(verdict == ("pass" if is_known else "fail")), 0))
    return show(targets)


def authorship(author: Author, log: Path, count: int) -> int:
    """Only one passage is kept, to save time. So the log's own answers are judged by the command in the manual."""
    logged = [json.loads(line) for line in log.read_text("utf-8").splitlines()[:count]]
    rows = [{"question": row["question"], "context": [row["context"][0][:700]]} for row in logged]
    torch.manual_seed(0)
    writers = {f"its own, at temperature {temperature}": (author, temperature) for temperature in TEMPERATURES}
    other = Author(OTHER_AUTHOR)
    writers |= {f"{OTHER_AUTHOR}'s, at temperature {temperature}": (other, temperature) for temperature in (0, 0.7)}
    for name, (writer, temperature) in writers.items():
        answers = writer.answers(rows, temperature, most=64)
        data = [row | {"response": answer, "citations": [1]} for row, answer in zip(rows, answers, strict=True)]
        [finding] = author.judged(data).findings["findings"]
        details = finding["details"]
        print(f"{name}: {details['unlikely_tokens']:.1%} unlikely tokens; the author? {details['may_be_the_author']}")
    return 0


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--log", type=Path, help="questions with passages, to measure the bound on authorship instead")
    parser.add_argument("--count", type=int, default=24)
    given = parser.parse_args()
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    torch.set_num_threads(1)
    sys.exit(authorship(Author(MODEL), given.log, given.count) if given.log else shared_wording(Author(MODEL)))

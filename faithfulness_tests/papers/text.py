"""The built-in text study asks whether attention matters, over a BiLSTM's states and over words encoded alone."""

from functools import partial
from pathlib import Path

from torch import Tensor, nn

from faithfulness_tests.data.labelled import Labeller
from faithfulness_tests.data.texts import as_texts, read_texts
from faithfulness_tests.data.tokens import WordTokenizer
from faithfulness_tests.models.variant import Variant
from faithfulness_tests.problems import BadInput
from faithfulness_tests.study import Study
from faithfulness_tests.tasks.text import TextClassification

WIDTH = 32


class TextNetwork(nn.Module):
    """It pools its tokens' states by additive attention, as in Wiegreffe and Pinter (2019), or else by their mean."""

    def __init__(self, classes: int, recurrent: bool, attends: bool = True) -> None:
        super().__init__()
        self.embedding = nn.Embedding(WordTokenizer.SIZE, WIDTH)
        nn.init.normal_(self.embedding.weight, std=0.1)  # or a rare word would keep its large random start
        self.recurrence = nn.LSTM(WIDTH, WIDTH // 2, batch_first=True, bidirectional=True) if recurrent else None
        self.projection = None if recurrent else nn.Sequential(nn.Linear(WIDTH, WIDTH), nn.Tanh())
        scores = nn.Linear(WIDTH, WIDTH), nn.Tanh(), nn.Linear(WIDTH, 1, bias=False)
        self.attention = nn.Sequential(*scores, nn.Softmax(dim=1)) if attends else None
        self.head = nn.Linear(WIDTH, classes)

    def forward(self, tokens: Tensor) -> Tensor:
        states = self.embedding(tokens)
        if self.recurrence:
            states = self.recurrence(states)[0]
        if self.projection:
            states = self.projection(states)
        pooled = (self.attention(states) * states).sum(1) if self.attention else states.mean(1)
        return self.head(pooled)


def build_text_network(classes: int, recurrent: bool, attends: bool = True) -> TextNetwork:
    return TextNetwork(classes, recurrent, attends)


def text_study(data: Path | None) -> Study:
    if data is None:
        raise BadInput("The text study needs --faithfulness-data=PATH: a CSV, TSV or JSON Lines of `text` and `label`.")
    try:
        texts = read_texts(data, Labeller())
    except OSError as error:
        raise BadInput(f"The data at {data} can't be read: {error.strerror}.") from error
    if len(set(texts.labels)) < 2:
        raise BadInput(f"{data} needs a `label` column with at least two classes, to train on.")
    network = partial(build_text_network, max(texts.labels) + 1)
    sites = {"attention": "attention"}
    single_words = partial(network, recurrent=False)
    return Study(
        name="text",
        task=TextClassification(WordTokenizer(text for given in texts.sources for text in as_texts(given))),
        data=data,
        variants=[
            Variant("bilstm", partial(network, recurrent=True), sites, twin=single_words),
            Variant("single-words", single_words, sites, twin=single_words),
        ],
        baseline=Variant("bilstm-mean", partial(network, recurrent=True, attends=False)),
        epochs=2,
        batch_size=32,
        learning_rate=0.01,
    )

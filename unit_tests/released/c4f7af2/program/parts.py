"""A user's models, data and explainers, for each kind of task that c4f7af2 has."""

import torch
from tokenizers import Tokenizer, models, pre_tokenizers
from torch import nn
from torch.nn import functional as F
from transformers import PreTrainedTokenizerFast

WORDS = ["[UNK]", "[MASK]", "good", "bad", *(f"word{number}" for number in range(12))]


def images(count=120):
    """The class is the channel of one bright cell. White cells mean nothing."""
    generator, found = torch.Generator().manual_seed(0), []
    for number in range(count):
        cells, places = 0.05 * torch.rand(3, 49, generator=generator), torch.randperm(49, generator=generator)
        cells[number % 3, places[0]], cells[:, places[1:13]] = 0.6, 0.8
        found.append((cells.view(3, 7, 7), number % 3))
    return found


class Gated(nn.Module):
    def __init__(self):
        super().__init__()
        self.gate, self.head = nn.Softmax(2), nn.Linear(3, 3, bias=False)
        self.head.weight.data = 10 * torch.eye(3)

    def forward(self, images):
        cells = images.flatten(2)
        return self.head((cells * self.gate(30 * cells.std(1, keepdim=True))).sum(2))


class Peaks(nn.Module):
    def __init__(self):
        super().__init__()
        self.colours = nn.Conv2d(3, 3, 1, bias=False)
        self.colours.weight.data = (12 * torch.eye(3) - 4).view(3, 3, 1, 1)

    def forward(self, images):
        return self.colours(images).amax((2, 3))


def exact(model, images, classes):
    return model.colours(images)[range(len(classes)), classes].detach()


def white(model, images, classes):
    return images.amin(1)


def one_epoch(model, dataset):
    optimizer = torch.optim.SGD(model.parameters(), 0.01)
    for inputs, labels in torch.utils.data.DataLoader(dataset, 30):
        optimizer.zero_grad()
        F.cross_entropy(model(inputs), labels).backward()
        optimizer.step()


def bags(count=60):
    items = torch.rand(count, 8, 2, generator=torch.Generator().manual_seed(0))
    return [(bag, bag[:, 0].square().sum()) for bag in items]


class Summed(nn.Module):
    def __init__(self):
        super().__init__()
        self.scale = nn.Parameter(torch.ones(()))

    def forward(self, items):
        return self.scale * items[..., 0].square().sum(1)


def distance(outputs, targets):
    return (outputs - targets).abs()


def zeroed(items, where):
    return items.masked_fill(where, 0)


def tokenizer():
    words = Tokenizer(models.WordLevel({word: number for number, word in enumerate(WORDS)}, "[UNK]"))
    words.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    return PreTrainedTokenizerFast(tokenizer_object=words, unk_token="[UNK]", mask_token="[MASK]")


def texts(count=60):
    generator, found = torch.Generator().manual_seed(0), []
    for number in range(count):
        words = [WORDS[4 + int(each)] for each in torch.randint(12, (9,), generator=generator)]
        words.insert(number % 10, WORDS[2 + number % 2])
        found.append((" ".join(words), WORDS[2 + number % 2]))
    return found


class Bag(nn.Module):
    def __init__(self):
        super().__init__()
        self.words = nn.Embedding(len(WORDS), 2)
        self.words.weight.data.zero_()[2:4] = 4 * torch.eye(2)

    def forward(self, input_ids, **_):
        return self.words(input_ids).sum(1)

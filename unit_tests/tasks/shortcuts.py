"""Data in which one known patch or word, at a varying place, decides the label, and small models that learn it."""

import numpy as np
import torch
import transformers
from torch import nn
from torch.nn import functional as F

SIDE, PATCH, DECOYS = 28, 4, 12
FILLERS = ["the", "a", "film", "was", "unbelievably", "plot", "and", "rather", "cinematography", "of", "it", "so"]
DECIDERS, DECOY = ("good", "poor"), "very"
VOCABULARY = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *FILLERS[:4], *DECIDERS, DECOY, *FILLERS[5:8], *FILLERS[9:]]
VOCABULARY += ["un", "##believ", "##ably", "cinema", "##tography", ",", "'", "t", "don", "很", "好"]


def patched_images(count=360):
    """A red or green patch is the class. White ones have stronger edges, and mean nothing."""
    generator, found = torch.Generator().manual_seed(0), []
    for number in range(count):
        cells = torch.zeros(3, 49)
        places = torch.randperm(49, generator=generator)
        cells[number % 2, places[0]], cells[:, places[1 : 1 + DECOYS]] = 0.6, 0.8
        image = F.interpolate(cells.view(1, 3, 7, 7), SIDE)[0] + 0.1 * torch.rand(3, SIDE, SIDE, generator=generator)
        found.append((image, number % 2))
    return found


def patch_network():
    layers = nn.Conv2d(3, 8, PATCH, PATCH), nn.ReLU(), nn.AdaptiveMaxPool2d(1), nn.Flatten(), nn.Linear(8, 2)
    return nn.Sequential(*layers)


def true_patch(model, images, targets):
    return ((images[:, 0] - images[:, 1]).abs() > 0.3).float()


def white_patches(model, images, targets):
    return (images[:, 2] > 0.5).float()


def sentences(count=360):
    rng, found = np.random.default_rng(0), []
    for number in range(count):
        words = [*rng.choice(FILLERS, 10), DECIDERS[number % 2], DECOY]
        found.append((" ".join(rng.permutation(words)), number % 2))
    return found


def tokenizer(longest=64):
    return transformers.BertTokenizer(
        {word: k for k, word in enumerate(VOCABULARY)}, model_max_length=longest, do_lower_case=True
    )


def small_bert():
    sizes = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 16}
    config = transformers.BertConfig(
        vocab_size=len(VOCABULARY), initializer_range=0.1, max_position_embeddings=64, **sizes
    )
    return transformers.BertForSequenceClassification(config)


def tokens_of(*words):
    def marked(model, inputs, targets):
        return torch.isin(inputs["input_ids"], torch.tensor([VOCABULARY.index(word) for word in words])).float()

    return marked

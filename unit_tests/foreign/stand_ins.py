"""Small models in the styles of published ones. None knows of the suite, and none has a wrapper."""

import timm
import torch
from torch import nn
from torch.nn import functional as F
from torch.utils.data import DataLoader


class OneSequenceNet(nn.Module):
    """As the first paper's: frames lie along the batch's axis, and it returns its masks beside the estimate."""

    def __init__(self):
        super().__init__()
        self.fcn = nn.Sequential(nn.AvgPool2d(4), nn.Conv2d(3, 6, 1), nn.Softplus())
        self.spat_att = nn.Sequential(nn.Conv2d(6, 1, 3, padding=1), nn.BatchNorm2d(1), nn.Sigmoid())
        self.temp_att, self.cell, self.fc = FrameAttention(), nn.Conv2d(12, 6, 1), nn.Conv2d(6, 3, 1)

    def forward(self, x):
        batch, steps, *frame = x.shape
        features = self.fcn(x.view(batch * steps, *frame))
        spatial = self.spat_att(features)
        hidden, temporal = features.new_zeros(batch, *features.shape[1:]), []
        for _ in range(steps):
            temporal.append(self.temp_att(features * spatial, hidden))
            attended = (features * spatial * temporal[-1]).sum(0).unsqueeze(0)
            hidden = torch.tanh(self.cell(torch.cat([attended, hidden], 1)))
        return F.normalize(self.fc(hidden).sigmoid().sum((2, 3))), spatial, torch.stack(temporal).squeeze()


class FrameAttention(nn.Module):
    def __init__(self):
        super().__init__()
        self.of_frame, self.of_state, self.softmax = nn.Linear(6, 1), nn.Linear(6, 1), nn.Softmax(dim=0)

    def forward(self, frames, hidden):
        energies = [self.of_frame(frame.mean((1, 2))) + self.of_state(hidden.mean((2, 3))) for frame in frames]
        return self.softmax(torch.cat(energies)).view(-1, 1, 1, 1)


class ConfidenceNet(nn.Module):
    """As FC4: one image, whose fourth channel weighs the other three."""

    def __init__(self):
        super().__init__()
        self.backbone = nn.Sequential(nn.Conv2d(3, 8, 4, 4), nn.ReLU(inplace=True))
        self.final_convs = nn.Sequential(nn.Dropout(0.1), nn.Conv2d(8, 4, 3, padding=1), nn.ReLU(inplace=True))
        nn.init.constant_(self.final_convs[1].bias, 1)

    def forward(self, image):
        out = self.final_convs(self.backbone(image))
        colours, confidence = F.normalize(out[:, :3]), out[:, 3:4, :, :]
        return F.normalize((colours * confidence).sum((2, 3))), colours, confidence


class Cbam(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.mlp, self.conv = nn.Conv2d(width, width, 1), nn.Conv2d(2, 1, 3, padding=1)

    def forward(self, x):
        x = x * torch.sigmoid(self.mlp(x.mean((2, 3), keepdim=True)))
        return x * torch.sigmoid(self.conv(torch.cat([x.mean(1, True), x.amax(1, True)], 1)))


class SelfAttention(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.qkv = nn.Linear(width, 3 * width)

    def forward(self, tokens):
        query, key, value = self.qkv(tokens).unflatten(2, (3, 2, -1)).permute(2, 0, 3, 1, 4)
        return F.scaled_dot_product_attention(query, key, value).transpose(1, 2).flatten(2)


class BackboneNet(nn.Module):
    def __init__(self):
        super().__init__()
        self.backbone = timm.create_model("test_resnet", features_only=True, out_indices=[1])
        width = self.backbone.feature_info.channels()[0]
        self.cbam, self.attn = Cbam(width), SelfAttention(width)
        self.head = nn.Sequential(nn.BatchNorm1d(width), nn.Linear(width, 3))

    def forward(self, images):
        return self.head(self.attn(self.cbam(self.backbone(images)[0]).flatten(2).mT).mean(1))


def train_backbone(model, dataset):
    optimizer = torch.optim.AdamW(model.parameters(), 5e-3)
    for _ in range(12):
        for images, labels in DataLoader(dataset, 16, shuffle=True):
            optimizer.zero_grad()
            F.cross_entropy(model(images), labels, label_smoothing=0.02).backward()
            optimizer.step()


class BagNet(nn.Module):
    """As attention-based multiple-instance learning: one bag, a softmax by function, and a loss of its own."""

    def __init__(self):
        super().__init__()
        self.features = nn.Sequential(nn.Linear(3, 8), nn.Tanh())
        self.attention, self.classifier = nn.Linear(8, 1), nn.Sequential(nn.Linear(8, 1), nn.Sigmoid())

    def forward(self, x):
        instances = self.features(x.squeeze(0))
        weights = F.softmax(self.attention(instances).T, dim=1)
        probability = self.classifier(weights.mm(instances))
        return probability, probability >= 0.5, weights

    def objective(self, bag, label):
        return F.binary_cross_entropy(self.forward(bag)[0].view(1), label.float().view(1))


def train_on_bags(model, dataset):
    optimizer = torch.optim.Adam(model.parameters(), 0.03)
    for _ in range(6):
        for bag, label in DataLoader(dataset, shuffle=True):
            optimizer.zero_grad()
            model.objective(bag, label).backward()
            optimizer.step()

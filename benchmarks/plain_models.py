"""The networks as baselines: stock layers under Lightning."""

from itertools import pairwise

import lightning
import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset


def run_gru(clips, weight, bias, recurrent, input_mask=1, state_mask=1):
    """The cell's equations, a frame at a time. `weight` is (inputs, 3 x units)."""
    to_update, to_reset, to_new = recurrent.chunk(3, 1)
    state, states = clips.new_zeros(len(clips), len(recurrent)), []
    for inputs in ((clips * input_mask) @ weight + bias).unbind(1):
        for_update, for_reset, for_new = inputs.chunk(3, 1)
        masked = state * state_mask
        update = (0.2 * (for_update + masked @ to_update) + 0.5).clamp(0, 1)
        reset = (0.2 * (for_reset + masked @ to_reset) + 0.5).clamp(0, 1)
        new = torch.tanh(for_new + (reset * masked) @ to_new)
        state = update * state + (1 - update) * new
        states.append(state)
    return torch.stack(states, 1)


class Gru(nn.Module):
    def __init__(self, inputs, units):
        super().__init__()
        self.weight = nn.Parameter(nn.init.xavier_uniform_(torch.empty(inputs, 3 * units)))
        self.recurrent = nn.Parameter(nn.init.orthogonal_(torch.empty(units, 3 * units)))
        self.bias, self.dropout = nn.Parameter(torch.zeros(3 * units)), nn.Dropout(0.25)

    def forward(self, clips):
        shapes = (len(clips), 1, len(self.weight)), (len(clips), len(self.recurrent))
        masks = [self.dropout(clips.new_ones(shape)) for shape in shapes]
        return run_gru(clips, self.weight, self.bias, self.recurrent, *masks)


class ConvNet(nn.Module):
    def __init__(self, kind, values, classes, width=96, pools=(2, 2, 2), depth=2):
        super().__init__()
        self.blocks, self.layers = nn.Sequential(), nn.Sequential()
        for index, pool in enumerate(pools):
            self.blocks.append(nn.Conv2d(width if index else 1, width, 5, padding=2))
            self.blocks.append(nn.BatchNorm2d(width, eps=1e-3))
            self.blocks.extend([nn.ReLU(), nn.Dropout(0.25), nn.MaxPool2d((1, pool))])
            values //= pool
        for inputs in [values * width, *[width] * (depth - 1)]:
            dense = [nn.Linear(inputs, width), nn.ReLU(), nn.Dropout(0.25)]
            self.layers.extend([Gru(inputs, width)] if kind == "crnn" else dense)
        self.output = nn.Linear(width, classes)

    def forward(self, clips):
        maps = self.blocks(clips[:, None])
        return self.output(self.layers(maps.permute(0, 2, 1, 3).flatten(2)).amax(1))


def build_perceptron(sizes, dropout=0):
    layers = []
    for inputs, outputs in pairwise(sizes[:-1]):
        layers += [nn.Linear(inputs, outputs), nn.ReLU(), nn.Dropout(dropout)]
    return nn.Sequential(*layers, nn.Linear(*sizes[-2:]))


class PlainModule(lightning.LightningModule):
    def __init__(self, network, optimiser):
        super().__init__()
        self.network, self.optimiser = network, optimiser

    def training_step(self, batch):
        return nn.functional.cross_entropy(self.network(batch[0]), batch[1])

    def configure_optimizers(self):
        return self.optimiser


def train(network, inputs, labels, batch_size, sgd=False, device="cpu", **limits):
    weights = network.parameters()
    optimiser = torch.optim.SGD(weights, 0.05) if sgd else torch.optim.Adam(weights)
    data = TensorDataset(torch.as_tensor(inputs), torch.as_tensor(labels))
    options = {"gradient_clip_val": 5 if sgd else None, "accelerator": device, "barebones": True}
    trainer = lightning.Trainer(devices=1, **options, **limits)
    trainer.fit(PlainModule(network.train(), optimiser), DataLoader(data, batch_size, shuffle=True))
    return network.eval()

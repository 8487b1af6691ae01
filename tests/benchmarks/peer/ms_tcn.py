"""What people would use for timelines: a small MS-TCN (Abu Farha and Gall, 2019).

It runs in the peers' environment. `ms_tcn.py FOLD.npz OUT.npz` reads `train/N`, `labels/N` and
`test/N`, writes the class of each step under `test/N`, and prints the CPU seconds of training.
"""

import sys
import time

import numpy as np
import torch
from torch import nn
from torch.nn import functional

STAGES, LAYERS, WIDTH = 3, 8, 64
# The paper's rate and losses, and as many updates as its 50 epochs give on the whole of GTEA.
UPDATES, RATE, SMOOTHING, MAX_JUMP = 1000, 5e-4, 0.15, 4
# Later work drops whole input channels, which small sets need.
DROPOUT, INPUT_DROPOUT = 0.5, 0.3
UNCODED = -1


class Stage(nn.Module):
    """From `[channels, steps]` to logits, through residual layers of doubling dilation."""

    def __init__(self, channels, classes):
        super().__init__()
        self.first, self.last = nn.Conv1d(channels, WIDTH, 1), nn.Conv1d(WIDTH, classes, 1)
        self.layers = nn.ModuleList(
            nn.Sequential(
                nn.Conv1d(WIDTH, WIDTH, 3, padding=2**depth, dilation=2**depth),
                nn.ReLU(),
                nn.Conv1d(WIDTH, WIDTH, 1),
                nn.Dropout(DROPOUT),
            )
            for depth in range(LAYERS)
        )

    def forward(self, values):
        values = self.first(values)
        for layer in self.layers:
            values = values + layer(values)
        return self.last(values)


class Network(nn.Module):
    """Each stage refines the probabilities of the one before. Gives all, as logarithms."""

    def __init__(self, channels, classes):
        super().__init__()
        self.drop = nn.Dropout1d(INPUT_DROPOUT)
        self.stages = nn.ModuleList(
            Stage(n, classes) for n in [channels] + [classes] * (STAGES - 1)
        )

    def forward(self, features):
        found = []
        for stage in self.stages:
            found.append(stage(found[-1].exp() if found else self.drop(features)).log_softmax(0))
        return found


def loss(logarithms, labels):
    jumps = (logarithms[:, 1:] - logarithms[:, :-1].detach()).clamp(-MAX_JUMP, MAX_JUMP)
    wrong = functional.nll_loss(logarithms.T, labels, ignore_index=UNCODED)
    return wrong + SMOOTHING * jumps.square().mean()


def train(features, labels):
    torch.manual_seed(0)
    network = Network(len(features[0]), 1 + max(int(each.max()) for each in labels))
    optimizer = torch.optim.Adam(network.parameters(), RATE, fused=True)
    epochs = [torch.randperm(len(labels)) for _ in range(-(-UPDATES // len(labels)))]
    for number in torch.cat(epochs):
        optimizer.zero_grad()
        sum(loss(each, labels[number]) for each in network(features[number])).backward()
        optimizer.step()
    return network.eval()


def main(fold, out):
    torch.set_num_threads(1)
    arrays = dict(np.load(fold))
    names = [name for name in arrays if name.startswith("train/")]
    steps = np.concatenate([arrays[name] for name in names])
    mean, deviation = steps.mean(axis=0), steps.std(axis=0) + 1e-3

    def features(name):
        return torch.from_numpy(((arrays[name] - mean) / deviation).T.copy())

    labels = [torch.from_numpy(arrays[name.replace("train", "labels")]) for name in names]
    began = time.process_time()
    network = train(list(map(features, names)), labels)
    print(time.process_time() - began)
    with torch.inference_mode():
        tests = (name for name in arrays if name.startswith("test/"))
        np.savez(out, **{name: network(features(name))[-1].argmax(0).numpy() for name in tests})


if __name__ == "__main__":
    main(*sys.argv[1:])

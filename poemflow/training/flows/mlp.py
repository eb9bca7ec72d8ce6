"""The paper's perceptrons, two layers of 128 ReLU units for each flow, trained side by side."""

import itertools
import math
from collections.abc import Iterable

import torch

from poemflow.engine.arrays import Ints
from poemflow.engine.flows.findings import Bytes
from poemflow.engine.flows.survey import FEATURES
from poemflow.training.flows.graph import Classifiers
from poemflow.training.precision import fast_math

UNITS = 128
BATCH = 256
PASSES = 2  # over each block of examples: transforming them costs as much as learning from them
FEWEST_STEPS = 120
RATE = 6e-3
DECAY = 0.05
SCALE = 128  # of features while training; folded into the first layer afterwards

STEPS = """
    sum0 = MatMul (x, weights0)     in1 = Add (sum0, bias0)     out1 = Relu (in1)
    sum1 = MatMul (out1, weights1)  in2 = Add (sum1, bias1)     out2 = Relu (in2)
    sum2 = MatMul (out2, weights2)  logits = Add (sum2, bias2)
"""


def train_mlps(
    blocks: Iterable[tuple[Bytes, Ints]], total: int, flows: int, classes: int, seed: int
) -> Classifiers:
    """`blocks` holds `total` examples in all, as features (examples, flows, FEATURES) and labels."""
    random = torch.Generator().manual_seed(seed)
    layers = [
        (
            torch.randn(flows, inputs, outputs, generator=random) / inputs**0.5,
            torch.zeros(flows, 1, outputs),
        )
        for inputs, outputs in itertools.pairwise([FEATURES, UNITS, UNITS, classes])
    ]
    parameters = [tensor.requires_grad_() for layer in layers for tensor in layer]
    optimiser = torch.optim.AdamW(parameters, RATE, weight_decay=DECAY, fused=True)
    passes = max(PASSES, math.ceil(FEWEST_STEPS * BATCH / total))
    done = 0
    centre = None
    for block, block_labels in blocks:
        features = torch.from_numpy(block).transpose(0, 1).contiguous()
        labels = torch.from_numpy(block_labels).long()
        if centre is None:
            centre = features[:, :1000].float().mean(dim=1, keepdim=True)
        for _ in range(passes):
            for rows in torch.randperm(len(labels), generator=random).split(BATCH):
                done += len(rows)
                progress = done / (passes * total)
                optimiser.param_groups[0]["lr"] = RATE * min(progress / 0.1, (1 - progress) / 0.9)
                logits = _forward(
                    layers, features.index_select(1, rows).float().sub_(centre).div_(SCALE)
                )
                loss = torch.nn.functional.cross_entropy(
                    logits.flatten(0, 1), labels[rows].repeat(flows)
                )
                optimiser.zero_grad()
                loss.backward()
                optimiser.step()
    assert centre is not None
    weights = {}
    for depth, (matrix, bias) in enumerate(layers):
        weights[f"weights{depth}"], weights[f"bias{depth}"] = (
            matrix.detach().numpy(),
            bias.detach().numpy(),
        )
    weights["weights0"] = weights["weights0"] / SCALE
    weights["bias0"] = weights["bias0"] - centre.numpy() @ weights["weights0"]
    return Classifiers(STEPS, weights)


def _forward(layers: list[tuple[torch.Tensor, torch.Tensor]], x: torch.Tensor) -> torch.Tensor:
    with fast_math():
        for matrix, bias in layers[:-1]:
            x = torch.baddbmm(bias, x, matrix).relu_()
        matrix, bias = layers[-1]
        return torch.baddbmm(bias, x, matrix).float()

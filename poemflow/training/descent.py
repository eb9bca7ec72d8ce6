"""The training loop of the autoencoder and of the saliency network."""

import math
from collections.abc import Callable, Iterable

import torch

from poemflow.training.precision import fast_math

PEAK_RATE = 3e-3
WARM_UP = 0.1


def descend(
    module: torch.nn.Module,
    loss_of: Callable[[torch.Tensor], torch.Tensor],
    labels: torch.Tensor,
    batch: int,
    pace: Iterable[float],
) -> None:
    """Take an AdamW step on `loss_of(rows)` for each share of the way that `pace` yields.

    Rows with a rare label are drawn more often than they occur.
    """
    shares = (torch.bincount(labels).double()[labels] ** -0.5).cumsum(0).cpu()
    optimiser = torch.optim.AdamW(module.parameters(), weight_decay=0.05, fused=True)
    module.train()
    for done in pace:
        rate = PEAK_RATE * min(0.02 + done / WARM_UP, 1) * (1 + math.cos(math.pi * done)) / 2
        optimiser.param_groups[0]["lr"] = rate
        rows = torch.searchsorted(shares, torch.rand(batch).double() * shares[-1])
        with fast_math(labels.device.type):
            loss = loss_of(rows.to(labels.device))
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
    module.eval()

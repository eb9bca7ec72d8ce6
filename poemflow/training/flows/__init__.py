"""Training the property flows."""

from poemflow.training.flows.exam import FittedFlows
from poemflow.training.flows.train import train_flows

__all__ = ["FittedFlows", "train_flows"]

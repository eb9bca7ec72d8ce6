"""Training the property flows."""

from poemflow.training.flows.train import FittedFlows, train_flows

__all__ = ["FittedFlows", "train_flows"]

"""Exports torch modules to ONNX."""

import logging
import warnings
from typing import Any

import onnx
import torch

_FREE_BATCH = {0: torch.export.Dim.DYNAMIC}


def to_onnx(module: torch.nn.Module, *examples: torch.Tensor) -> bytes:
    """Export with a free batch size. Each example needs two rows or more."""
    return _export(module, examples, [_FREE_BATCH] * len(examples)).SerializeToString()


def each_to_onnx(**networks: tuple[torch.nn.Module, torch.Tensor]) -> dict[str, bytes]:
    """Export modules of one input and one output together, since each run takes a second."""
    modules, examples = zip(*networks.values(), strict=True)
    model = _export(_SideBySide(modules), (examples,), [(_FREE_BATCH,) * len(examples)])
    extractor, graph = onnx.utils.Extractor(model), model.graph
    return {
        name: extractor.extract_model([given.name], [answer.name]).SerializeToString()
        for name, given, answer in zip(networks, graph.input, graph.output, strict=True)
    }


class _SideBySide(torch.nn.ModuleList):
    def forward(self, inputs: tuple[torch.Tensor, ...]) -> list[torch.Tensor]:
        return [module(each) for module, each in zip(self, inputs, strict=True)]


def _export(
    module: torch.nn.Module, examples: tuple[Any, ...], shapes: list[Any]
) -> onnx.ModelProto:
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            module.cpu().eval(), examples, dynamic_shapes=shapes, verbose=False
        )
    assert program is not None
    model = program.model_proto
    for node in model.graph.node:
        del node.metadata_props[:]  # stack traces, with paths of the machine that trained it
    return model

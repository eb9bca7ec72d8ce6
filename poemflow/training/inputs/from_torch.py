"""Loads torch modules and exported programs, to run in float32 on the CPU."""

import copy
import io
import re
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.export.graph_signature import ConstantArgument, InputKind
from torch.export.passes import move_to_device_pass

from poemflow.models.outputs import select_scores
from poemflow.schemas.errors import PoemflowError
from poemflow.schemas.model import ModelOptions
from poemflow.training.export import to_onnx
from poemflow.training.inputs.loaded_model import LoadedModel, Signature

_GPU_DEVICE = re.compile(rb'\{"type": "(?:cuda|mps|xpu)", "index": \w+\}')

Arguments = Callable[[torch.Tensor], tuple[tuple[Any, ...], dict[str, Any]]]


def wrap(model: Any, options: ModelOptions) -> LoadedModel:
    """Take a module, an exported program, or the path of a .pt2 file, which is unpickled."""
    arguments: Arguments = lambda images: ((images,), {})  # noqa: E731
    # A copy, so that the user's model keeps its device, its precision and its training mode.
    model = _load_on_cpu(model) if isinstance(model, Path) else copy.deepcopy(model)
    if isinstance(model, torch.export.ExportedProgram):
        signature, arguments = _program_inputs(model)
        module = _in_float32(move_to_device_pass(model, "cpu").module())
    else:
        module = model.cpu().float().eval()
        signature = _module_signature(module) if options.layout in (None, "nchw") else Signature()
    scorer = _Scorer(module, arguments, options.output_name)

    def backend(tensor: np.ndarray) -> np.ndarray:
        with torch.no_grad():
            return scorer(torch.from_numpy(tensor)).numpy()

    return LoadedModel("torch", signature, backend, lambda x: to_onnx(scorer, torch.from_numpy(x)))


class _Scorer(torch.nn.Module):
    """Takes the images alone, and returns the scores alone."""

    def __init__(self, module: torch.nn.Module, arguments: Arguments, output: str | None) -> None:
        super().__init__()
        self.module, self.arguments, self.output = module, arguments, output

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        positional, keywords = self.arguments(images)
        return select_scores(self.module(*positional, **keywords), self.output)

    def train(self, mode: bool = True) -> _Scorer:
        """The module's mode is settled, and an exported program refuses to be asked."""
        self.training = mode
        return self


def _load_on_cpu(path: Path) -> torch.export.ExportedProgram:
    """Load a .pt2 file with its devices rewritten, as torch.export.load has no map_location."""
    with zipfile.ZipFile(path) as archive, zipfile.ZipFile(copied := io.BytesIO(), "w") as out:
        for name in archive.namelist():
            content = archive.read(name)
            if name.endswith(".json"):
                content = _GPU_DEVICE.sub(b'{"type": "cpu", "index": null}', content)
            elif "/sample_inputs/" in name and content:
                examples = torch.load(io.BytesIO(content), "cpu", weights_only=False)
                torch.save(examples, file := io.BytesIO())
                content = file.getvalue()
            out.writestr(name, content)
    copied.seek(0)
    return torch.export.load(copied)


def _program_inputs(program: torch.export.ExportedProgram) -> tuple[Signature, Arguments]:
    """Find the image among the inputs. It may be a keyword, and have constants beside it."""
    specs = program.graph_signature.input_specs
    inputs = [spec.arg for spec in specs if spec.kind == InputKind.USER_INPUT]
    names = [each.name for each in inputs if not isinstance(each, ConstantArgument)]
    if len(names) != 1:
        raise PoemflowError(f"the model takes {len(names)} inputs ({', '.join(names)}), not one")
    example = next(node for node in program.graph.nodes if node.name == names[0]).meta["val"]
    shape = tuple(side if isinstance(side, int) else None for side in example.shape)
    dtype = "float32" if example.is_floating_point() else str(example.dtype).removeprefix("torch.")
    structure = program.call_spec.in_spec

    def arguments(images: torch.Tensor) -> Any:
        return structure.unflatten([getattr(each, "value", images) for each in inputs])

    return Signature(dtype=dtype, shape=shape), arguments


def _in_float32(module: Any) -> torch.nn.Module:
    """Convert the weights, and the casts, checks and constants of an exported graph."""

    def converted(value: Any) -> Any:
        return (
            torch.float32 if isinstance(value, torch.dtype) and value.is_floating_point else value
        )

    for part in module.float().modules():
        for name, value in list(vars(part).items()):
            if isinstance(value, torch.Tensor) and value.is_floating_point():
                setattr(part, name, value.float())
        if isinstance(part, torch.fx.GraphModule):
            for node in part.graph.nodes:
                node.args = torch.fx.node.map_aggregate(node.args, converted)
                node.kwargs = torch.fx.node.map_aggregate(node.kwargs, converted)
            part.recompile()
    return module


def _module_signature(module: torch.nn.Module) -> Signature:
    """A module declares nothing, but its first convolution tells the channels."""
    layers = (layer for layer in module.modules() if isinstance(layer, torch.nn.Conv2d))
    channels = next((layer.in_channels for layer in layers), None)
    return Signature(shape=(None, channels if channels in (1, 3) else None, None, None))

"""How an image becomes the model's input, and how its output becomes a label."""

import re
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, PositiveFloat, PositiveInt

from poemflow.schemas.strictness import Message, Options

Resize = Literal["stretch", "crop", "pad"]
Interpolation = Literal[
    "bilinear", "bicubic", "nearest", "lanczos",
    "opencv-linear", "opencv-cubic", "opencv-area", "opencv-nearest", "opencv-lanczos",
]  # fmt: skip
CropRounding = Literal["nearest", "down"]
# The value of white in samples that are not 8-bit, unless their file states its depth. "by_type"
# is the top of a 16-bit type. None leaves it open: 16-bit samples must then show their range.
WhiteLevel = PositiveFloat | Literal["by_type"] | None
ChannelOrder = Literal["rgb", "bgr"]
OutputKind = Literal["logits", "probabilities", "proportions"]
PixelRange = Literal["0-1", "0-255", "imagenet", "uint8"]
Layout = Literal["nchw", "nhwc", "flat"]


class Geometry(Message):
    """How an image of any size and colour becomes the pixels that the model sees."""

    height: PositiveInt
    width: PositiveInt
    channels: Literal[1, 3]
    resize: Resize = "stretch"
    crop_from: PositiveInt | None = Field(None, description="The shorter side before a crop")
    interpolation: Interpolation = "bilinear"
    background: tuple[int, int, int] = Field((255, 255, 255), description="Under transparency")
    crop_rounding: CropRounding = "nearest"
    exif_orientation: bool = True
    white_level: WhiteLevel = "by_type"

    @property
    def shape(self) -> tuple[int, int, int]:
        return self.height, self.width, self.channels


class InputSpec(Message):
    """How pixels become the model's tensor: `(pixel / divisor - mean) / std`, laid out."""

    name: str
    dtype: Literal[
        "float16", "float32", "float64", "uint8", "int8", "uint16", "int16", "int32", "int64"
    ]
    shape: tuple[int, ...] = Field(description="Of one image, without the batch axis")
    has_batch_axis: bool = True
    fixed_batch: PositiveInt | None = None
    max_batch: PositiveInt | None = None
    channels_first: bool = True
    channel_order: ChannelOrder = "rgb"
    divisor: float = 1
    mean: tuple[float, ...] = (0,)
    std: tuple[float, ...] = (1,)


class ModelSpec(Message):
    id: str
    kind: Literal["onnx", "function", "remote"] = Field(description="Only ONNX is in the bundle")
    geometry: Geometry
    input: InputSpec
    output_name: str | None
    outputs: OutputKind
    # Of a function or a server; an ONNX graph scales its own output.
    output_scale: float = 1
    output_zero_point: int = 0
    class_count: int
    thresholds: dict[int, float] = Field({}, description="By class index")


def _listed(value: Any) -> Any:
    if isinstance(value, str):
        return re.split(r"[\s,x×]+", value.strip())
    return [value] if isinstance(value, int | float) else value


def _square(value: Any) -> Any:
    sides = _listed(value)
    return [*sides, *sides] if isinstance(sides, list | tuple) and len(sides) == 1 else sides


def _by_class(value: Any) -> Any:
    if isinstance(value, dict):
        return {str(name): score for name, score in value.items()}
    texts = [value] if isinstance(value, str | int | float) else value
    pairs = [str(text).rpartition("=") for text in texts]
    if not all(name for name, _, _ in pairs):
        raise ValueError("write CLASS=P, such as defect=0.15")
    return {name.strip(): score for name, _, score in pairs}


Means = Annotated[tuple[float, ...], BeforeValidator(_listed)]
Deviations = Annotated[tuple[PositiveFloat, ...], BeforeValidator(_listed)]
Size = Annotated[tuple[PositiveInt, PositiveInt], BeforeValidator(_square)]
Thresholds = Annotated[dict[str, Annotated[float, Field(gt=0, lt=1)]], BeforeValidator(_by_class)]


class ModelOptions(Options):
    """What `fit` cannot read from the model itself. Text is read as the command line gives it."""

    pixels: PixelRange | None = Field(None, description="How pixels were scaled in training")
    mean: Means | None = Field(
        None, title="R,G,B", description="Subtracted from pixels in 0-1, or in the --pixels range"
    )
    std: Deviations | None = Field(None, title="R,G,B", description="Divides them after that")
    channel_order: ChannelOrder = Field("rgb", description="bgr for a model trained with OpenCV")
    size: Size | None = Field(None, title="HxW", description="If the model takes any size")
    channels: Literal[1, 3] | None = Field(None, description="If the model does not declare them")
    layout: Layout | None = Field(None, description="If the model does not declare it")
    max_batch: PositiveInt | None = Field(None, description="The most images for one call")
    resize: Resize | None = Field(
        None, description="For an image of another shape; stretch unless --crop-from is given"
    )
    crop_from: PositiveInt | None = Field(
        None, description="Resize the shorter side to this, then crop the centre"
    )
    crop_rounding: CropRounding = Field(
        "nearest",
        description="Of a crop's odd margin: nearest in torchvision, down in transformers",
    )
    interpolation: Interpolation = Field("bilinear", description="As in training")
    exif_orientation: bool = Field(
        True, description="Turn photos upright; torchvision's ImageFolder does not"
    )
    white_level: float | None = Field(
        None,
        gt=0,
        allow_inf_nan=False,
        title="N",
        description="White in 16-bit or float images, such as 4095",
    )
    background: str = Field("white", title="COLOUR", description="What lies under transparency")
    output_name: str | None = Field(
        None,
        title="NAME",
        description="The output with the scores; of a tuple, its position from 0",
    )
    outputs: OutputKind | None = Field(None, description="Told from their values if unset")
    output_scale: PositiveFloat = Field(
        1, description="What one step of an integer output is worth"
    )
    output_zero_point: int = Field(0, description="The integer output that stands for 0")
    threshold: Thresholds = Field(
        {}, title="CLASS=P", description="Give this label from this score up. May be repeated"
    )

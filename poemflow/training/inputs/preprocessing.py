"""Works out a model's preprocessing from its signature, the options and the images."""

import math
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np
from PIL import ImageColor

from poemflow.images.levels import ValueRange, find_white_level
from poemflow.images.sets import ImageSet
from poemflow.models.remote import DATATYPES
from poemflow.schemas.errors import BadInput, PoemflowError
from poemflow.schemas.model import Geometry, InputSpec, ModelOptions
from poemflow.training.inputs.loaded_model import LoadedModel

_IMAGENET = {"mean": (0.485, 0.456, 0.406), "std": (0.229, 0.224, 0.225)}
_LARGEST_UNSTATED_SIDE = 512  # larger images are photos at their camera's size, not a model's
_HEADERS_READ = 32
_RANGES_READ = 256
_SCALING, _RESIZING = {"pixels", "mean", "std"}, {"resize", "crop_from"}

Sides = tuple[int | None, int | None, int | None]  # height, width, channels


def merge_options(
    loaded: LoadedModel, given: ModelOptions, say: Callable[[str], None]
) -> ModelOptions:
    """Fill in the options that the model brings, wherever the user has given none."""
    stated, own = given.model_dump(exclude_unset=True), dict(loaded.options)
    if loaded.preprocessing_fault and not stated.keys() & _SCALING:
        raise PoemflowError(
            f"the model's own preprocessing cannot be reproduced ({loaded.preprocessing_fault}); "
            "state the nearest with --size, --resize, --crop-from, and --pixels or --mean and --std"
        )
    if "size" in stated and own.get("crop_from"):  # keep the crop's share of the image
        own["crop_from"] = own["crop_from"] * max(stated["size"]) // np.max(own["size"]).item()
    for group in (_SCALING, _RESIZING):  # each is one choice, which the user makes whole
        if stated.keys() & group and own.keys() & group:
            replaced = {name: own.pop(name) for name in sorted(group & own.keys())}
            flags = " ".join(_as_flag(*pair) for pair in replaced.items() if pair[1])
            say(f"Your options take the place of the model's own {flags}.")
    if "max_batch" in own and "max_batch" in stated:
        stated["max_batch"] = min(own["max_batch"], stated["max_batch"])
    return ModelOptions.parse(**(own | stated))


def resolve_preprocessing(
    loaded: LoadedModel, options: ModelOptions, images: ImageSet
) -> tuple[Geometry, InputSpec]:
    declared = _declared_sides(loaded, options)
    if len(declared) == 1:
        shape = _unflatten(declared[0], options, images)
    else:
        sides = _sides(declared, _is_channels_first(declared, options, loaded))
        shape = _complete(sides, options, images)
    geometry, spec = build_specs(loaded, options, shape)
    white_level = options.white_level or find_white_level(_value_ranges(images))
    return geometry.model_copy(update={"white_level": white_level}), spec


def build_specs(
    loaded: LoadedModel, options: ModelOptions, image_shape: tuple[int, int, int]
) -> tuple[Geometry, InputSpec]:
    """Describe the resizing and the tensor for a model that sees (height, width, channels)."""
    signature, declared = loaded.signature, _declared_sides(loaded, options)
    if signature.dtype not in DATATYPES:
        raise PoemflowError(f"the model takes {signature.dtype}, not floats or integers")
    channels_first = _is_channels_first(declared, options, loaded)
    height, width, channels = image_shape
    shapes = {
        1: (height * width * channels,),
        2: (height, width),
        3: (channels, height, width) if channels_first else image_shape,
    }
    spec = InputSpec(
        name=signature.name,
        shape=shapes[len(declared)],
        has_batch_axis=signature.has_batch_axis,
        fixed_batch=signature.shape[0] if signature.shape else None,
        max_batch=options.max_batch,
        channels_first=channels_first,
        channel_order=options.channel_order,
        **pixel_scaling(options, signature.dtype, channels, loaded.kind),
    )
    return _geometry(height, width, channels, options), spec


def pixel_scaling(options: ModelOptions, dtype: str, channels: int, kind: str) -> dict[str, Any]:
    """Return the fields of InputSpec that say what value a pixel takes."""
    pixels, is_normalised = options.pixels, bool(options.mean or options.std)
    if dtype == "uint8" or pixels == "uint8":
        if dtype != "uint8" and kind not in ("function", "remote"):
            raise PoemflowError(f"the model takes {dtype}, not uint8; use --pixels 0-255")
        if is_normalised or pixels in ("0-1", "imagenet"):
            raise PoemflowError("the model takes uint8, 0 to 255; drop --pixels, --mean and --std")
        return {"dtype": "uint8"}
    if pixels is None and not is_normalised:
        if dtype in ("int32", "int64"):  # as a list of pixel values is typed
            return {"dtype": dtype}
        if "int" in dtype:
            raise _integer_misfit(dtype)
        raise PoemflowError(
            "say how the model's pixels were scaled in training: --pixels 0-1, 0-255 or imagenet, "
            "or --mean and --std; a wrong guess would give wrong labels silently"
        )
    moments = {"mean": options.mean or (0,), "std": options.std or (1,)}
    if pixels == "imagenet":
        if is_normalised or channels != 3:
            raise PoemflowError("--pixels imagenet is for three channels, without --mean or --std")
        step = -1 if options.channel_order == "bgr" else 1
        moments = {name: values[::step] for name, values in _IMAGENET.items()}
    if any(len(values) not in (1, channels) for values in moments.values()):
        raise PoemflowError(f"--mean and --std take one value, or one a channel ({channels})")
    if pixels != "0-255" and max(moments["mean"]) > 1:
        raise PoemflowError("--mean is above 1; if it is on the 0-255 scale, add --pixels 0-255")
    divisor = 1 if pixels == "0-255" else 255
    if "int" in dtype:
        black, white = (
            (end / divisor - np.array(moments["mean"])) / moments["std"] for end in (0, 255)
        )
        limits = np.iinfo(np.dtype(dtype))
        if min(white - black) < 16 or min(black) < limits.min - 1 or max(white) > limits.max + 1:
            raise _integer_misfit(dtype)
    return {"dtype": dtype, "divisor": divisor, **moments}


def _integer_misfit(dtype: str) -> PoemflowError:
    return PoemflowError(
        f"the model takes {dtype}; give --pixels 0-255, with the --mean and --std that turn a "
        "pixel into that integer, such as --mean 128 for int8"
    )


def _as_flag(name: str, value: Any) -> str:
    text = ",".join(f"{each:g}" for each in value) if isinstance(value, tuple | list) else value
    return f"--{name.replace('_', '-')} {text}"


def _declared_sides(loaded: LoadedModel, options: ModelOptions) -> list[int | None]:
    return list(loaded.signature.shape or (None,) * (2 if options.layout == "flat" else 4))[1:]


def _value_ranges(images: ImageSet) -> list[ValueRange]:
    ranges = []
    for index in np.random.default_rng(0).permutation(len(images))[:_RANGES_READ].tolist():
        with suppress(BadInput):
            ranges.append(images.value_range(index))
    return list(filter(None, ranges))


def _is_channels_first(
    declared: list[int | None], options: ModelOptions, loaded: LoadedModel
) -> bool:
    if options.layout:
        return options.layout == "nchw"
    if len(declared) != 3:
        return False
    if declared[0] in (1, 3) or declared[2] in (1, 3):
        return declared[0] in (1, 3)
    return loaded.kind in ("onnx", "torch")


def _sides(declared: list[int | None], channels_first: bool) -> Sides:
    if len(declared) == 2:
        return declared[0], declared[1], 1
    if len(declared) == 3:
        height, width, channels = (*declared[1:], declared[0]) if channels_first else declared
        if channels in (None, 1, 3):
            return height, width, channels
    shape = ", ".join(str(side or "?") for side in declared)
    raise PoemflowError(f"the model takes ({shape}) for each image, which is no grey or RGB image")


def _complete(declared: Sides, options: ModelOptions, images: ImageSet) -> tuple[int, int, int]:
    stated = (*(options.size or (None, None)), options.channels)
    for name, own, said in zip(("height", "width", "channel count"), declared, stated, strict=True):
        if own and said and own != said:
            raise PoemflowError(f"the model's input has a {name} of {own}, not {said}")
    height, width, channels = (own or said for own, said in zip(declared, stated, strict=True))
    if height and width and channels:
        return height, width, channels
    size, usual_channels = _usual_shape(images)
    if not (height and width):
        if size is None or max(size) > _LARGEST_UNSTATED_SIDE:
            raise PoemflowError("the model takes any size; give its training size with --size")
        height, width = height or size[0], width or size[1]
    return height, width, channels or usual_channels


def _unflatten(count: int | None, options: ModelOptions, images: ImageSet) -> tuple[int, int, int]:
    """Find the image of `count` values: the size stated, else the images' own, else a square."""
    if count is None:
        return _complete((None, None, None), options, images)
    channel_counts = [options.channels] if options.channels else [1, 3]
    squares = [(math.isqrt(count // channels),) * 2 for channels in channel_counts]
    for size in [options.size] if options.size else [_usual_shape(images)[0], *squares]:
        for channels in channel_counts:
            if size and size[0] * size[1] * channels == count:
                return size[0], size[1], channels
    raise PoemflowError(
        f"the model takes {count} values in a row; give the --size HEIGHTxWIDTH that makes as many"
    )


def _usual_shape(images: ImageSet) -> tuple[tuple[int, int] | None, int]:
    """The height and width that the images share, if they do, and 3 if any is in colour."""
    sizes = set()
    channels = 1
    for index in range(0, len(images), max(1, len(images) // _HEADERS_READ)):
        with suppress(BadInput):
            height, width, is_colour = images.shape(index)
            sizes.add((height, width))
            channels = 3 if is_colour else channels
    return sizes.pop() if len(sizes) == 1 else None, channels


def _geometry(height: int, width: int, channels: Any, options: ModelOptions) -> Geometry:
    resize = options.resize or ("crop" if options.crop_from else "stretch")
    if options.crop_from and (resize == "pad" or options.crop_from < max(height, width)):
        raise PoemflowError(
            f"--crop-from goes with --resize crop or stretch, and is {max(height, width)} or more"
        )
    try:
        background: Any = ImageColor.getcolor(options.background, "RGB")
    except ValueError:
        raise PoemflowError("--background is a colour, such as black or #808080") from None
    return Geometry(
        height=height,
        width=width,
        channels=channels,
        resize=resize,
        crop_from=options.crop_from,
        interpolation=options.interpolation,
        background=background,
        crop_rounding=options.crop_rounding,
        exif_orientation=options.exif_orientation,
    )

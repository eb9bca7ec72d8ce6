"""Loads timm and transformers models with their own preprocessing and class names.

Only the libraries' own architectures are built: no code from a hub or a folder is run.
"""

import json
import math
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from poemflow.images.picture import picture_of
from poemflow.models.scoring import to_tensor
from poemflow.schemas.errors import PoemflowError
from poemflow.schemas.model import ModelOptions
from poemflow.training.inputs import from_torch
from poemflow.training.inputs.loaded_model import LoadedModel
from poemflow.training.inputs.preprocessing import build_specs

_MOST_DIFFERENCE = 0.01  # of the tensor's deviation; rounding moves it by a fifth of that


def load(model: Any, options: ModelOptions) -> LoadedModel:
    """Take `hf:NAME`, `timm:NAME`, a saved folder, a model object or a transformers pipeline."""
    is_stock = not hasattr(model, "pretrained_cfg")
    if isinstance(model, str | Path):
        try:
            model = _from_name(model)
        except ModuleNotFoundError as error:
            raise PoemflowError(
                f"{model} needs {error.name}; install poemflow with its extra, as poemflow[hub]"
            ) from None
        except PoemflowError:
            raise
        except Exception as error:
            cause = " ".join(str(error).split())
            raise PoemflowError(f"{model} cannot be loaded: {cause}") from error
    if hasattr(model, "pretrained_cfg"):
        loaded = _timm(model, model.pretrained_cfg, options)
    elif hasattr(model, "image_processor"):
        loaded = _transformers(model.model, model.image_processor, options)
    else:
        loaded = _transformers(model, None, options)
    # Users replace the head of a timm module, and may end it with a softmax.
    return replace(loaded, options=loaded.options | {"outputs": "logits"}) if is_stock else loaded


def _from_name(model: str | Path) -> Any:
    if isinstance(model, Path):
        config = json.loads((model / "config.json").read_bytes())
        is_timm = "architecture" in config and "model_type" not in config
        library, name = ("timm", f"local-dir:{model}") if is_timm else ("hf", str(model))
    else:
        library, _, name = model.partition(":")
        if name.startswith("timm/") or (library == "timm" and "/" in name and ":" not in name):
            library, name = "timm", f"{'local-dir' if Path(name).is_dir() else 'hf-hub'}:{name}"
    if library == "timm":
        import timm

        return timm.create_model(name, pretrained=True)
    from transformers import AutoModelForImageClassification

    loaded, report = AutoModelForImageClassification.from_pretrained(
        name,
        trust_remote_code=False,
        attn_implementation="eager",  # a configuration may name a kernel on the hub instead
        output_loading_info=True,
    )
    if missing := sorted(report["missing_keys"]):  # transformers fills them in at random
        raise PoemflowError(f"{model} has no weights for {missing[0]}, so it is no classifier")
    return loaded


def _timm(model: Any, saved: dict[str, Any], options: ModelOptions) -> LoadedModel:
    import timm.data

    if not (count := getattr(model, "num_classes", 0)):
        raise PoemflowError("the timm model has no classifier, only features")
    loaded = from_torch.wrap(model, options)
    config = timm.data.resolve_data_config(pretrained_cfg=saved, model=model)
    # A model that was built for another size keeps its pretrained size in its configuration.
    size = (
        getattr(getattr(model, "patch_embed", None), "img_size", None) or config["input_size"][1:]
    )
    channels = (loaded.signature.shape or (None, None))[1] or config["input_size"][0]
    config["input_size"] = (channels, *size)
    own = {name: config[name] for name in ("mean", "std", "interpolation")} | {
        "size": tuple(size),
        "channels": channels,
        "resize": "stretch" if config["crop_mode"] == "squash" else "crop",
        "crop_from": math.floor(size[0] / config["crop_pct"]) if size[0] == size[1] else None,
    }
    classes = saved.get("label_names")
    if (
        not classes
        and count == saved.get("num_classes")
        and (subset := timm.data.infer_imagenet_subset(model))
    ):
        classes = list(timm.data.ImageNetInfo(subset).label_descriptions())
    return _with_preprocessing(
        replace(loaded, classes=classes), own, timm.data.create_transform(**config)
    )


def _transformers(model: Any, processor: Any, options: ModelOptions) -> LoadedModel:
    from transformers import AutoImageProcessor

    if hasattr(model, "timm_model"):
        saved = getattr(model.config, "pretrained_cfg", None) or model.timm_model.pretrained_cfg
        loaded = _timm(model.timm_model, saved, options)
    else:
        loaded = from_torch.wrap(model, options)
    if model.config.problem_type == "multi_label_classification":
        raise PoemflowError("the model is multi-label, and poemflow explains one label an image")
    names = [name for _, name in sorted(model.config.id2label.items())]
    if names != [f"LABEL_{index}" for index in range(len(names))]:
        loaded = replace(loaded, classes=names)
    if hasattr(model, "timm_model"):
        return loaded
    try:
        processor = processor or AutoImageProcessor.from_pretrained(
            model.name_or_path, trust_remote_code=False
        )
    except OSError, ValueError:
        size = getattr(model.config, "image_size", None)
        return replace(loaded, options={"size": size} if size else {})  # --pixels is then needed

    def transform(image: Image.Image) -> Any:
        return processor(image, return_tensors="pt")["pixel_values"][0]

    own = _processor_options(processor) | {"channels": getattr(model.config, "num_channels", 3)}
    return _with_preprocessing(loaded, own, transform)


def _processor_options(processor: Any) -> dict[str, Any]:
    def setting(name: str, default: Any = None) -> Any:
        value = getattr(processor, name, None)
        return default if value is None else value

    size, crop = (dict(setting(name, {})) for name in ("size", "crop_size"))
    own: dict[str, Any] = {"crop_rounding": "down"}
    if side := size.get("shortest_edge"):
        own |= {"resize": "crop", "size": side}
        if share := setting("crop_pct"):  # ConvNeXt's, which stretches from 384 up
            own |= {"crop_from": int(side / share)} if side < 384 else {"resize": "stretch"}
    else:
        own |= {"resize": "stretch", "size": (side := size.get("height"), size.get("width"))}
    if setting("do_center_crop") and crop:
        own |= {"crop_from": side, "size": (crop.get("height"), crop.get("width"))}
    # The processor computes (pixel * factor - mean) / std; ours are for pixels in 0 to 1.
    factor = 255 * (setting("rescale_factor", 1 / 255) if setting("do_rescale", True) else 1)
    moments = (processor.image_mean, processor.image_std) if setting("do_normalize") else (0, 1)
    own["mean"], own["std"] = (tuple(np.atleast_1d(each) / factor) for each in moments)
    own["interpolation"] = Image.Resampling(setting("resample", 2)).name.lower()
    return own | {"channel_order": "bgr" if setting("do_flip_channel_order") else "rgb"}


def _with_preprocessing(loaded: LoadedModel, own: dict[str, Any], transform: Any) -> LoadedModel:
    """Take the options only if they give the library's own tensor, for a wide test image."""
    noise = np.random.default_rng(0).integers(0, 256, (30, 45, 3), np.uint8)
    image = Image.fromarray(noise).resize((500, 333), Image.Resampling.BICUBIC)
    try:
        options = ModelOptions.parse(**own)
        geometry, spec = build_specs(
            loaded, options, (*np.broadcast_to(own["size"], 2).tolist(), own["channels"])
        )
        ours = to_tensor(picture_of(image, geometry).pixels[None], spec)[0]
        theirs = np.asarray(transform(image if options.channels == 3 else image.convert("L")))
        if np.abs(ours - theirs).mean() <= _MOST_DIFFERENCE * theirs.std():
            return replace(loaded, options=own)
        fault = "it resizes or scales in a way of its own"
    except (PoemflowError, ValueError, RuntimeError) as error:
        fault = str(error)
    return replace(
        loaded,
        options={"size": own["size"]} if None not in np.ravel(own["size"]) else {},
        preprocessing_fault=fault,
    )

"""Reads a single-frame DICOM image as a viewer shows it: rescaled, windowed, and white on black."""

import io
from collections.abc import Callable

import numpy as np
import pydicom
from PIL import Image
from pydicom.pixels import apply_color_lut, apply_modality_lut, apply_voi_lut

from poemflow.images.depth import STRIP_PIXELS, SampleFormat
from poemflow.images.levels import scale_to_eight_bit
from poemflow.schemas.errors import BadInput


def open_dicom(data: bytes, check_size: Callable[[int, int, int], None]) -> Image.Image:
    """Decode the file. `check_size` first gets the width, the height and the bits of a pixel."""
    # A deflated file is unpacked whole, with no limit, before its header can be read.
    if pydicom.uid.DeflatedExplicitVRLittleEndian.encode() in data:
        raise BadInput("unsupported_image", "the DICOM file is deflated; save it uncompressed")
    file = pydicom.dcmread(io.BytesIO(data))
    if "PixelData" not in file:
        raise BadInput("unsupported_image", "the DICOM file holds no image, or is cut short")
    if (frames := int(file.get("NumberOfFrames") or 1)) > 1:
        raise BadInput("unsupported_image", f"the DICOM file has {frames} frames; give each alone")
    check_size(file.Columns, file.Rows, file.SamplesPerPixel * file.BitsAllocated)
    try:
        stored = pydicom.pixels.pixel_array(file, index=0)
    except (RuntimeError, NotImplementedError) as error:  # it names the codec that is missing
        reason = " ".join(str(error).split())
        raise BadInput("unsupported_image", f"the DICOM pixels cannot be read: {reason}") from None
    is_grey = file.PhotometricInterpretation.startswith("MONOCHROME")
    image = _grey(file, stored) if is_grey else _colour(file, stored)
    image.format = "DICOM"
    return image


def _colour(file: pydicom.Dataset, stored: np.ndarray) -> Image.Image:
    bits = file.BitsStored
    if file.PhotometricInterpretation == "PALETTE COLOR":
        stored = apply_color_lut(stored, file)
        bits = 8 * stored.itemsize
    return _in_strips(stored, lambda strip: scale_to_eight_bit(strip, 0, 2**bits - 1))


def _grey(file: pydicom.Dataset, stored: np.ndarray) -> Image.Image:
    is_inverted = file.PhotometricInterpretation == "MONOCHROME1"
    is_signed, bits = bool(file.PixelRepresentation), file.BitsStored
    has_window = bool(file.get("VOILUTSequence") or file.get("WindowWidth"))
    if has_window:
        if file.get("VOILUTSequence"):
            black, white = 0, 2 ** file.VOILUTSequence[0].LUTDescriptor[2] - 1
        else:
            black, white = apply_voi_lut(np.array([-1e12, 1e12]), file)
    else:
        is_inverted ^= float(file.get("RescaleSlope") or 1) < 0
        if bits >= 16:  # the bundle's white level says how much of that is used
            image = Image.fromarray(stored.astype(np.int32))
            image.info["sample_format"] = SampleFormat(16, is_signed, is_inverted)
            return image
        black = -(2 ** (bits - 1)) if is_signed else 0
        white = black + 2**bits - 1

    def shown(strip: np.ndarray) -> np.ndarray:
        if has_window:
            strip = apply_modality_lut(strip, file)
            is_table = bool(file.get("VOILUTSequence"))
            strip = apply_voi_lut(np.rint(strip).astype(int) if is_table else strip, file)
        pixels = scale_to_eight_bit(strip, black, white)
        return 255 - pixels if is_inverted else pixels

    low, high = int(stored.min()), int(stored.max())
    if high - low >= min(stored.size, STRIP_PIXELS):
        return _in_strips(stored, shown)
    table = shown(np.arange(low, high + 1)[None])[0]  # a scan has far fewer values than pixels
    return _in_strips(stored, lambda strip: table.take(strip.astype(np.intp) - low))


def _in_strips(stored: np.ndarray, convert: Callable[[np.ndarray], np.ndarray]) -> Image.Image:
    strips = np.array_split(stored, min(len(stored), stored.size // STRIP_PIXELS + 1))
    return Image.fromarray(np.concatenate([convert(strip) for strip in strips]))

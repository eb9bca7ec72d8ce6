"""Opens an image file, and refuses from its header what would cost too much to decode."""

import io
import re
import zlib

from PIL import Image, UnidentifiedImageError

from poemflow.images import tiff
from poemflow.images.depth import SampleFormat
from poemflow.schemas.errors import BadInput

MAX_PIXELS = 64_000_000
MAX_DECODED_BYTES = 256_000_000
MAX_SIDE = 1_000_000  # each row and column costs memory of its own, however thin the image
_ALWAYS_SAFE_SIDE = 2000  # within every limit at any depth

# Pillow knows more formats; some of them run other programs.
FORMATS = ("PNG", "JPEG", "WEBP", "TIFF", "BMP", "GIF", "AVIF")
FORMAT_NAMES = "PNG, JPEG, WebP, TIFF, BMP, GIF, AVIF, HEIC or DICOM"
EXTENSIONS = (
    *(".png", ".jpg", ".jpeg", ".jpe", ".jfif", ".mpo", ".webp", ".tif", ".tiff", ".bmp", ".gif"),
    *(".avif", ".heic", ".heif", ".hif", ".dcm", ".dicom"),
    # Images that cannot be read. In a folder they must fail by name, not pass for stray files.
    *(".jxl", ".jp2", ".pbm", ".pgm", ".ppm", ".pnm", ".tga", ".exr"),
    *(".dng", ".cr2", ".cr3", ".nef", ".arw"),
)
_JPEG, _JPEG_END = b"\xff\xd8", b"\xff\xd9"
_SIGNATURES = (b"\x89PNG", _JPEG, b"RIFF", *tiff.SIGNATURES, b"BM", b"GIF8")
_HEIC_BRAND = re.compile(rb"....ftyp(....){0,10}?he[iv][cxms]", re.DOTALL)
_JPEG_FRAME = re.compile(rb"\xff[\xc0-\xc2]\x00[\x0b\x11\x14]\x08")
_JPEG_SCAN = re.compile(rb"\xff\xda\x00[\x08-\x0e]([\x01-\x04])")


def as_bad_input(error: Exception) -> BadInput:
    """Give a rejection code to any of the many errors that Pillow raises for a damaged file."""
    if isinstance(error, BadInput):
        return error
    if isinstance(error, MemoryError):
        return BadInput("image_too_large", "the image does not fit in this process's memory")
    if isinstance(error, Image.DecompressionBombError | Image.DecompressionBombWarning):
        return _too_many_pixels("the image")
    return BadInput("damaged_image", f"the image is cut short or damaged: {error}")


def open_image(data: bytes) -> Image.Image:
    """Read the header alone; of a DICOM file, the pixels too."""
    if not data:
        raise BadInput("empty_image", "the image has no bytes")
    if data.startswith(b"RIFF"):  # Pillow allocates a WebP's canvas as it opens the file
        _check_size(*_webp_size(data))
    try:
        image = _open(data)
        if max(image.size) > _ALWAYS_SAFE_SIDE:
            _check_size(*image.size, len(image.getbands()) * SampleFormat.of(image).bits)
    except UnidentifiedImageError:
        raise _unidentified(data) from None
    except Exception as error:
        raise as_bad_input(error) from None
    return image


def is_dicom(data: bytes) -> bool:
    return data[128:132] == b"DICM"


def restore_end_marker(data: bytes) -> bytes | None:
    """Return a JPEG that lacks nothing but its end marker, with it; None for any other file.

    Given the marker, libjpeg fills whatever else is missing with grey. So the file must have all
    its scans, and must decode alike whatever is put before the marker.
    """
    if not data.startswith(_JPEG) or data.endswith(_JPEG_END):
        return None
    data = data.removesuffix(b"\xff")
    if not (frames := list(_JPEG_FRAME.finditer(data))):
        return None
    frame = frames[-1]  # those before it are of thumbnails
    finished = 0  # coefficients, of the 64 in each component
    for scan in _JPEG_SCAN.finditer(data, frame.end()):
        components = scan[1][0]
        if (at := scan.end() + 2 * components) + 3 > len(data):
            return None
        first, last, precision = data[at : at + 3]
        finished += components * (last - first + 1) if precision % 16 == 0 else 0
    if finished < 64 * data[frame.end() + 4]:
        return None
    decodings = set()
    for filler in (b"\x25" * 64, b"\xc9" * 64):
        restarts = b"".join(bytes([0xFF, 0xD0 + number]) + filler for number in range(8))
        image = open_image(data + filler + restarts + _JPEG_END)
        image.draft(None, (1000, 1000))
        decodings.add(zlib.crc32(image.tobytes()))
    return data + _JPEG_END if len(decodings) == 1 else None


def _open(data: bytes) -> Image.Image:
    try:
        if is_dicom(data):
            from poemflow.images.dicom import open_dicom

            return open_dicom(data, _check_size)
        if _HEIC_BRAND.match(data):
            from pillow_heif import HeifImageFile

            return HeifImageFile(io.BytesIO(data))
    except ModuleNotFoundError:
        extra = "dicom" if is_dicom(data) else "heic"
        reason = f"{extra.upper()} needs an extra; install poemflow as poemflow[{extra}]"
        raise BadInput("unsupported_image", reason) from None
    return Image.open(io.BytesIO(data), formats=FORMATS)


def _webp_size(data: bytes) -> tuple[int, int]:
    """Read the width and the height from a lossy, a lossless or an extended header."""
    layouts = {b"VP8 ": (26, 16, 14, 0), b"VP8L": (21, 14, 14, 1), b"VP8X": (24, 24, 24, 1)}
    start, stride, bits, least = layouts.get(data[12:16], (0, 0, 0, 0))
    fields = int.from_bytes(data[start : start + 6], "little")
    return fields % 2**bits + least, (fields >> stride) % 2**bits + least


def _check_size(width: int, height: int, bits_per_pixel: int = 0) -> None:
    subject = f"a {width}×{height} image"
    if width * height > MAX_PIXELS:
        raise _too_many_pixels(subject)
    if max(width, height) > MAX_SIDE:
        raise BadInput("image_too_large", f"{subject} is past the limit of {MAX_SIDE:,} a side")
    if (decoded := width * height * bits_per_pixel // 8) > MAX_DECODED_BYTES:
        raise BadInput(
            "image_too_large",
            f"{subject} decodes to {decoded / 1e6:.0f} MB, past the limit of "
            f"{MAX_DECODED_BYTES // 10**6} MB",
        )


def _too_many_pixels(subject: str) -> BadInput:
    limit = MAX_PIXELS // 10**6
    return BadInput("image_too_large", f"{subject} is past the limit of {limit} megapixels")


def _unidentified(data: bytes) -> BadInput:
    if not data.startswith(_SIGNATURES) and data[4:11] != b"ftypavi":
        return BadInput("not_an_image", f"the bytes are no {FORMAT_NAMES} file")
    if data.startswith(_JPEG):
        return BadInput(
            "unsupported_image",
            "the JPEG is cut short, or is of a kind that cannot be read (12-bit, or with its "
            "height in a DNL marker); save it as PNG or 8-bit JPEG",
        )
    return BadInput(
        "unsupported_image", "the image's header is cut short, or of a kind that cannot be read"
    )

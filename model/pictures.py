"""Decode a picture the way a person sees it, and make its thumbnail."""

import io

import numpy as np
from PIL import Image, ImageCms, ImageOps, UnidentifiedImageError

from model.errors import InputError

MAX_BYTES = 20 * 2**20
MAX_PIXELS = 64_000_000
# Named, because some of Pillow's other readers start external programs.
FORMATS = ("JPEG", "PNG", "WEBP", "AVIF", "GIF", "BMP", "TIFF")
# Larger pictures are shrunk while decoding, to a shorter side of at least this: more than an encoder looks at.
WORKING_SIDE = 448
THUMBNAIL_SIDE = 288


def open_picture(data: bytes) -> Image.Image:
    """An upright sRGB picture, with white behind any transparency."""
    if len(data) > MAX_BYTES:
        raise InputError(f"the image is larger than {MAX_BYTES >> 20} MiB")
    too_large = InputError(f"the image has more than {MAX_PIXELS // 10**6} million pixels")
    try:
        picture = Image.open(io.BytesIO(data), formats=FORMATS)
        if picture.width * picture.height > MAX_PIXELS:
            raise too_large
        picture.draft(None, (WORKING_SIDE, WORKING_SIDE))
        ImageOps.exif_transpose(picture, in_place=True)
        return _as_seen(picture)
    except (Image.DecompressionBombError, Image.DecompressionBombWarning):
        raise too_large from None
    except UnidentifiedImageError:
        raise InputError(f"the image cannot be decoded: it is not one of {', '.join(FORMATS)}") from None
    except InputError:
        raise
    except Exception as error:  # Pillow's readers raise many kinds of error on damaged files.
        raise InputError(f"the image cannot be decoded: {error}") from error


def thumbnail(picture: Image.Image) -> bytes:
    """A small JPEG, with none of the original's metadata."""
    small = picture.copy()
    small.info.clear()
    small.thumbnail((THUMBNAIL_SIDE, THUMBNAIL_SIDE))
    buffer = io.BytesIO()
    small.save(buffer, "JPEG", quality=80)
    return buffer.getvalue()


def _as_seen(picture: Image.Image) -> Image.Image:
    profile = picture.info.get("icc_profile")
    if picture.mode.startswith("I"):  # Pillow would clip 16-bit grey to white, not scale it.
        picture = Image.fromarray((np.asarray(picture) >> 8).astype(np.uint8))
    if picture.has_transparency_data:
        picture = Image.alpha_composite(Image.new("RGBA", picture.size, "white"), picture.convert("RGBA"))
    if picture.mode not in ("RGB", "CMYK"):
        picture = picture.convert("RGB")
    picture = picture.reduce(max(1, min(picture.size) // WORKING_SIDE))
    if profile:
        try:
            srgb = ImageCms.createProfile("sRGB")
            picture = ImageCms.profileToProfile(picture, io.BytesIO(profile), srgb, outputMode="RGB") or picture
        except ImageCms.PyCMSError:
            pass  # Viewers, too, ignore a profile that does not suit the pixels.
    return picture.convert("RGB")

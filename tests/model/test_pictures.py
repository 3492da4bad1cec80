import contextlib
import io

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import ExifTags, Image, ImageCms

from model.errors import InputError
from model.pictures import FORMATS, MAX_BYTES, THUMBNAIL_SIDE, WORKING_SIDE, open_picture, thumbnail

RED, BLUE, WHITE = (200, 30, 40), (20, 40, 210), (255, 255, 255)


def saved(picture, format, **options):
    buffer = io.BytesIO()
    picture.save(buffer, format, **options)
    return buffer.getvalue()


def halves(size=(64, 32)):
    picture = Image.new("RGB", size, RED)
    picture.paste(BLUE, (size[0] // 2, 0, *size))
    return picture


def assert_sides(picture, left, right):
    assert picture.mode == "RGB"
    assert picture.getpixel((4, 4)) == pytest.approx(left, abs=8)
    assert picture.getpixel((picture.width - 4, picture.height - 4)) == pytest.approx(right, abs=8)


@pytest.mark.parametrize(
    ("mode", "format"), [*(("RGB", name) for name in FORMATS), ("CMYK", "JPEG"), ("CMYK", "TIFF"), ("P", "PNG")]
)
def test_colours_survive(mode, format):
    picture = halves().convert(mode, palette=Image.Palette.ADAPTIVE)
    assert_sides(open_picture(saved(picture, format)), RED, BLUE)


@pytest.mark.parametrize("format", ["PNG", "WEBP", "GIF"])
def test_transparency_is_white(format):
    picture = halves().convert("RGBA")
    picture.paste((0, 0, 0, 0), (32, 0, 64, 32))
    assert_sides(open_picture(saved(picture, format, lossless=True)), RED, WHITE)


@pytest.mark.parametrize("format", ["PNG", "TIFF"])
def test_sixteen_bits_are_scaled(format):
    levels = np.repeat([[0x4000] * 32 + [0xC000] * 32], 32, axis=0).astype(np.uint16)
    assert_sides(open_picture(saved(Image.fromarray(levels), format)), (64,) * 3, (192,) * 3)


def test_a_colour_profile_is_applied_and_a_damaged_one_ignored():
    srgb = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    red_for_blue = srgb.replace(b"rXYZ", b"----").replace(b"bXYZ", b"rXYZ").replace(b"----", b"bXYZ")
    assert_sides(open_picture(saved(halves(), "PNG", icc_profile=red_for_blue)), RED[::-1], BLUE[::-1])
    assert_sides(open_picture(saved(halves(), "PNG", icc_profile=b"damaged")), RED, BLUE)


def test_a_phone_photo_is_upright_and_its_thumbnail_has_no_metadata():
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation], exif[ExifTags.Base.Artist] = 8, "private"
    picture = open_picture(saved(halves((4000, 2000)), "JPEG", exif=exif, comment="private"))
    assert picture.height == 2 * picture.width
    assert WORKING_SIDE <= picture.width < 2 * WORKING_SIDE
    assert_sides(picture, BLUE, RED)
    small = thumbnail(picture)
    assert b"private" not in small
    assert Image.open(io.BytesIO(small)).size == (THUMBNAIL_SIDE // 2, THUMBNAIL_SIDE)


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: b"", "not one of JPEG"),
        (lambda: saved(halves(), "EPS"), "not one of JPEG"),
        (lambda: saved(Image.effect_noise((200, 200), 50), "JPEG")[:3000], "truncated"),
        (lambda: bytes(MAX_BYTES + 1), "20 MiB"),
        (lambda: saved(Image.new("1", (9000, 9000)), "PNG"), "million pixels"),
        (lambda: saved(Image.new("1", (14000, 14000)), "PNG"), "million pixels"),
    ],
)
def test_refusals_name_the_cause(make, cause):
    with pytest.raises(InputError, match=cause):
        open_picture(make())


@pytest.mark.filterwarnings("ignore")
@settings(max_examples=150, derandomize=True, deadline=None)
@given(st.sampled_from(["JPEG", "PNG", "WEBP", "GIF", "BMP"]), st.integers(0, 300), st.binary(min_size=1, max_size=4))
def test_a_damaged_file_is_a_picture_or_an_input_error(format, place, damage):
    data = bytearray(saved(halves(), format))
    data[place : place + len(damage)] = damage
    with contextlib.suppress(InputError):
        assert thumbnail(open_picture(bytes(data))).startswith(b"\xff\xd8")

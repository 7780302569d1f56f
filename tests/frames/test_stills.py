import io
import struct
import subprocess
import sys
import zlib

import cv2
import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageOps

from linelens.frames.colour import to_grey
from linelens.frames.measures import fingerprint
from linelens.frames.sources import read_frames, read_still

RNG = np.random.default_rng(0)
GREY = RNG.integers(0, 256, (37, 50), np.uint8)
RGB = RNG.integers(0, 256, (37, 50, 3), np.uint8)
DEEP = RNG.integers(0, 4096, (37, 50, 3), np.uint16)
LOSSLESS = ["png", "bmp", "tiff", "webp", "ppm"]


def encode(picture, kind, **options):
    picture = Image.fromarray(picture) if isinstance(picture, np.ndarray) else picture
    buffer = io.BytesIO()
    picture.save(buffer, kind, **({"lossless": True} if kind == "webp" else {}) | options)
    return buffer.getvalue()


def tiff(pixels, **options):
    buffer = io.BytesIO()
    tifffile.imwrite(buffer, pixels, **options)
    return buffer.getvalue()


def pixels(source, grey=False):
    frame = read_still(source, grey=grey)
    assert not frame.fault
    return frame.pixels


def png_chunk(kind, body):
    return struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))


def png_claiming(height, width):
    data = encode(GREY, "png")
    return data[:8] + png_chunk(b"IHDR", struct.pack(">II", width, height) + data[24:29]) + data[33:]


@pytest.mark.parametrize("kind", LOSSLESS)
def test_every_container_gives_the_same_pixels(kind, tmp_path):
    path = tmp_path / f"零件 é.{kind.upper()}"
    path.write_bytes(encode(RGB, kind))
    assert np.array_equal(pixels(path), RGB)
    assert np.array_equal(pixels(path.read_bytes(), grey=True), to_grey(RGB))
    for stored in (GREY, np.dstack([GREY] * 3)):
        assert np.array_equal(pixels(encode(stored, kind), grey=True), GREY)
        assert fingerprint(pixels(encode(stored, kind))) == fingerprint(GREY)


@pytest.mark.parametrize("picture", [np.dstack([GREY] * 3), RGB // 3 + 85], ids=["grey in RGB", "colour"])
def test_a_jpeg_decoded_to_grey_matches_its_rgb_array(picture):
    data = encode(picture, "jpeg", quality=90)
    assert np.array_equal(pixels(data), np.asarray(Image.open(io.BytesIO(data))))
    assert np.array_equal(pixels(data, grey=True), to_grey(pixels(data)))


@pytest.mark.parametrize(
    ("mode", "kind"),
    [
        *[(mode, kind) for mode in ("P", "1", "RGBA") for kind in ("png", "tiff", "bmp")],
        *[("LA", "png"), ("LA", "tiff"), ("CMYK", "tiff"), ("CMYK", "jpeg")],
    ],
)
def test_palette_alpha_and_cmyk_look_as_in_a_viewer(mode, kind):
    data = encode(Image.fromarray(RGB).convert(mode), kind)
    expected = np.asarray(Image.open(io.BytesIO(data)).convert("RGB"))
    assert np.array_equal(pixels(data, grey=True), to_grey(expected))


@pytest.mark.parametrize("suffix", [".png", ".tif", ".pnm"])
def test_deep_pixels_keep_their_values(suffix):
    assert np.array_equal(pixels(cv2.imencode(suffix, DEEP[:, :, ::-1])[1].tobytes()), DEEP)
    found = pixels(cv2.imencode(suffix, DEEP[:, :, 0])[1].tobytes())
    assert found.dtype == np.uint16
    assert np.array_equal(found, DEEP[:, :, 0])


def test_a_12_bit_pgm_is_not_stretched():
    assert np.array_equal(pixels(b"P5 50 37 4095\n" + DEEP[:, :, 0].astype(">u2").tobytes()), DEEP[:, :, 0])


def test_tiff_layouts():
    thermal = RNG.normal(20, 30, (37, 50)).astype(np.float32)
    assert np.array_equal(pixels(tiff(thermal, compression="zlib", predictor=True)), thermal)
    assert np.array_equal(pixels(tiff(thermal.astype(np.int16))), thermal.astype(np.int16))
    assert np.array_equal(pixels(tiff(DEEP, byteorder=">", tile=(16, 16), bigtiff=True)), DEEP)
    assert np.array_equal(pixels(tiff(RGB.transpose(2, 0, 1), photometric="rgb", planarconfig="separate")), RGB)
    assert np.array_equal(pixels(tiff(255 - GREY, photometric="miniswhite")), GREY)


@pytest.mark.parametrize("kind", ["int16", "float32"])
def test_white_is_zero_without_a_known_black_is_never_read_as_a_negative(kind):
    assert "black at zero" in read_still(tiff(GREY.astype(kind), photometric="miniswhite"), grey=True).fault


def test_white_is_zero_in_a_stack_that_describes_only_its_first_page(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", np.stack([255 - GREY] * 5), photometric="miniswhite", truncate=True)
    assert np.array_equal([frame.pixels for frame in read_frames(tmp_path / "a.tif", grey=True)], [GREY] * 5)


def test_a_tiff_thumbnail_is_not_a_second_frame(tmp_path):
    with tifffile.TiffWriter(tmp_path / "a.tif") as writer:
        writer.write(GREY)
        writer.write(GREY[::4, ::4], subfiletype=1)
    assert np.array_equal(pixels(tmp_path / "a.tif"), GREY)


@pytest.mark.parametrize("kind", ["jpeg", "png", "tiff", "webp"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_rotation_is_applied(kind, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    stored = Image.open(io.BytesIO(encode(GREY, kind))).convert("L")
    stored.getexif()[0x0112] = orientation
    assert np.array_equal(pixels(encode(GREY, kind, exif=exif), grey=True), np.asarray(ImageOps.exif_transpose(stored)))


@pytest.mark.parametrize("before", [b"\xff", b"\xff\xfe\0\4\xff\xda"], ids=["padding", "a comment like a scan"])
def test_exif_is_found_behind_whatever_comes_first(before):
    exif = Image.Exif()
    exif[0x0112] = 6
    data = encode(GREY, "jpeg", exif=exif)
    assert np.array_equal(pixels(data[:2] + before + data[2:]), pixels(data))


def test_a_jpeg_is_checked_even_if_its_header_was_seen_before():
    data = encode(GREY, "jpeg")
    assert pixels(data).shape == GREY.shape
    assert "damaged" in read_still(data[:-400] + data[-200:], grey=True).fault


@pytest.mark.parametrize("kind", ["jpeg", *LOSSLESS])
@pytest.mark.parametrize("kept", [0.02, 0.5, 0.97])
def test_a_file_cut_short_is_a_fault(kind, kept, capfd):
    data = encode(RGB, kind)
    frame = read_still(data[: int(len(data) * kept)], grey=True)
    assert frame.pixels is None
    assert "cut short" in frame.fault
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize(
    "data", [encode(RGB, "jpeg"), encode(RGB, "png"), tiff(RGB // 64, compression="zlib")], ids=len
)
def test_damage_in_the_middle_is_a_fault(data):
    middle = len(data) * 2 // 3
    assert "damaged" in read_still(data[:middle] + bytes(150) + data[middle + 150 :], grey=True).fault


def test_sloppy_fields_that_change_no_pixel_are_no_damage():
    png, page = encode(GREY, "png"), bytearray(encode(GREY, "tiff"))
    notes = [png_chunk(b"tEXt", b"a\0b")[:-1] + b"?", png_chunk(b"zTXt", b"a\0\0" + zlib.compress(bytes(5 << 20)))]
    for note in [*notes, png_chunk(b"eXIf", b"junk")]:
        assert np.array_equal(pixels(png[:33] + note + png[33:]), GREY)
    at = tifffile.TiffFile(io.BytesIO(page)).pages.first.tags["StripByteCounts"].valueoffset
    for stated in (0, 99999):
        struct.pack_into("<I", page, at, stated)
        assert np.array_equal(pixels(page), GREY)


@pytest.mark.parametrize("kind", ["png", "webp"])
def test_an_animation_is_not_judged_by_its_first_frame(kind):
    data = encode(GREY, kind, save_all=True, append_images=[Image.fromarray(~GREY)])
    assert "animation" in read_still(data, grey=True).fault


def test_a_png_with_too_few_rows_is_a_fault():
    assert "damaged" in read_still(png_claiming(60, 50), grey=True).fault


def test_files_that_are_no_images(tmp_path):
    for name, content, reason in [
        ("a.jpg", b"", "empty"),
        ("b.png", b"BM is text", "not an image"),
        ("c.avi", b"", "empty"),
    ]:
        (tmp_path / name).write_bytes(content)
        [frame] = read_frames(tmp_path / name, grey=True)
        assert reason in frame.fault
        assert frame.file == str(tmp_path / name)
    assert "cannot read" in read_still(tmp_path / "missing.png", grey=True).fault
    assert read_still(tmp_path, grey=True).fault


def test_huge_images_are_refused_from_the_header():
    jpeg, bmp, page = (bytearray(encode(GREY, kind)) for kind in ("jpeg", "bmp", "tiff"))
    struct.pack_into(">HH", jpeg, jpeg.index(b"\xff\xc0") + 5, 60000, 60000)
    struct.pack_into("<ii", bmp, 18, 60000, 60000)
    for tag in tifffile.TiffFile(io.BytesIO(page)).pages.first.tags.values()[:2]:
        struct.pack_into("<I", page, tag.valueoffset, 60000)
    for data in (jpeg, bmp, page, png_claiming(60000, 60000), b"P5 60000 60000 255\n123"):
        assert "250 megapixels" in read_still(data, grey=True).fault


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("kind", ["jpeg", *LOSSLESS])
@given(changes=st.lists(st.tuples(st.integers(0, 299), st.integers(0, 255)), min_size=1, max_size=4))
def test_any_damage_gives_pixels_or_a_fault(kind, changes):
    data = bytearray(encode(RGB[:12, :12], kind))
    for at, value in changes:
        data[at] = value
    frame = read_still(data, grey=True)
    assert frame.fault if frame.pixels is None else frame.pixels.ndim == 2


def test_a_jpeg_needs_no_heavy_import(tmp_path):
    (tmp_path / "a.jpg").write_bytes(encode(RGB, "jpeg"))
    script = (
        "import sys; from linelens.frames.sources import frame_batches; from linelens.frames.view import *;"
        "[load] = frame_batches(['.'], grey=True); prepare(load()[0].pixels, View(size_hw=(37, 50)));"
        "print({'cv2', 'av', 'PIL', 'tifffile'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True).strip() == "set()"


def test_a_cut_bmp_is_a_fault_whatever_pillow_is_told(monkeypatch):
    monkeypatch.setattr("PIL.ImageFile.LOAD_TRUNCATED_IMAGES", True)
    data = cv2.imencode(".bmp", np.full((30, 50), 160, np.uint8))[1].tobytes()
    assert not read_still(data, grey=True).fault
    assert "cut short" in read_still(data[:-60], grey=True).fault

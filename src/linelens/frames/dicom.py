"""DICOM files, and the DICONDE radiographs of industrial X-ray systems, of one frame or many."""

import io
import logging
import warnings
from collections.abc import Iterator
from functools import partial
from itertools import islice

import imagecodecs
import numpy as np

from linelens.core.errors import FrameError, needs_extra
from linelens.frames.colour import standard
from linelens.frames.frame import Frame, Span, check_size, cut_short
from linelens.frames.jpeg import decode_jpeg

with needs_extra("dicom"):
    import pydicom
    from pydicom import uid
    from pydicom.encaps import generate_frames
    from pydicom.pixels import apply_color_lut, convert_color_space, iter_pixels

# pydicom remarks on every field that breaks the standard. What matters to the pixels is an exception.
logging.getLogger("pydicom").setLevel(logging.CRITICAL)
warnings.filterwarnings("ignore", module="pydicom")

_DECODERS = {
    **dict.fromkeys([uid.JPEGExtended12Bit, uid.JPEGLossless, uid.JPEGLosslessSV1], "jpeg8_decode"),
    **dict.fromkeys(uid.JPEGLSTransferSyntaxes, "jpegls_decode"),
    **dict.fromkeys(uid.JPEG2000TransferSyntaxes, "jpeg2k_decode"),
}
"""By imagecodecs, since pydicom's own choice for lossless JPEG is under the GPL."""


def _open(source: str | bytes, header_only: bool = False) -> pydicom.Dataset:
    file = io.BytesIO(source) if isinstance(source, bytes) else source
    dataset = pydicom.dcmread(file, stop_before_pixels=header_only, force=True)
    if "TransferSyntaxUID" not in dataset.file_meta:  # as in files from before the preamble was standard
        implicit = dataset.original_encoding[0]
        dataset.file_meta.TransferSyntaxUID = uid.ImplicitVRLittleEndian if implicit else uid.ExplicitVRLittleEndian
    return dataset


def _count(dataset: pydicom.Dataset) -> int:
    return int(dataset.get("NumberOfFrames") or 1)


def is_dicom_stack(source: str | bytes) -> bool:
    return _count(_open(source, header_only=True)) > 1


def decode_dicom(data: bytes, grey: bool) -> Frame:
    dataset = _open(data)
    return _frame(dataset, next(_samples(dataset)), grey)


def dicom_spans(file: str, grey: bool) -> Iterator[Span]:
    dataset, found = _open(file), 0
    interval_s = float(dataset.get("FrameTime") or 0) / 1000

    def load(samples: np.ndarray, index: int) -> list[Frame]:
        frame = _frame(dataset, samples, grey)
        frame.file, frame.index, frame.time_s = file, index, index * interval_s if interval_s else None
        return [frame]

    for samples in islice(_samples(dataset), _count(dataset)):
        yield Span(range(found, found + 1), partial(load, samples, found))
        found += 1
    if found < _count(dataset):
        raise cut_short(found, _count(dataset))


def _samples(dataset: pydicom.Dataset) -> Iterator[np.ndarray]:
    """Each frame's stored values, with colour as RGB."""
    if not any(name in dataset for name in ("PixelData", "FloatPixelData", "DoubleFloatPixelData")):
        raise FrameError("the DICOM file holds no picture, or is cut short")
    check_size(dataset.Rows, dataset.Columns)
    syntax = dataset.file_meta.TransferSyntaxUID
    if syntax in (*uid.UncompressedTransferSyntaxes, uid.RLELossless):
        return iter_pixels(dataset)
    if syntax != uid.JPEGBaseline8Bit and syntax not in _DECODERS:
        raise FrameError(f"the DICOM file is compressed as {syntax.name}; export it uncompressed")
    return map(partial(_unpacked, dataset), generate_frames(dataset.PixelData, number_of_frames=_count(dataset)))


def _unpacked(dataset: pydicom.Dataset, data: bytes) -> np.ndarray:
    syntax = dataset.file_meta.TransferSyntaxUID
    if syntax == uid.JPEGBaseline8Bit:
        return decode_jpeg(data, grey=False)
    if not data.rstrip(b"\0\xff").endswith(b"\xff\xd9"):
        raise ValueError("its pixel data is incomplete")
    samples = getattr(imagecodecs, _DECODERS[syntax])(data)
    if dataset.PhotometricInterpretation == "YBR_FULL" and syntax in uid.JPEGLSTransferSyntaxes:
        return convert_color_space(samples, "YBR_FULL", "RGB")
    if dataset.PixelRepresentation and samples.dtype.kind == "u":  # these codecs know no sign
        sign = 1 << dataset.BitsStored - 1
        return (samples.astype(np.int32) & 2 * sign - 1 ^ sign) - sign
    return samples


def _frame(dataset: pydicom.Dataset, samples: np.ndarray, grey: bool) -> Frame:
    """The detector's values, with black lowest. The viewing window is left out: an operator may change it at will."""
    meaning, bits = dataset.PhotometricInterpretation, dataset.get("BitsStored", 32)
    if meaning == "PALETTE COLOR":
        return Frame(standard(apply_color_lut(samples, dataset), grey=grey))
    slope, intercept = float(dataset.get("RescaleSlope") or 1), float(dataset.get("RescaleIntercept") or 0)
    if (slope, intercept) != (1, 0):
        samples = samples * slope + intercept
    if meaning == "MONOCHROME1":
        samples = (1 << bits) - 1 - samples if samples.dtype.kind == "u" else -samples.astype(np.float32)
    pixels = standard(samples, grey=grey)
    return Frame(pixels, bit_depth=bits if pixels.dtype == np.uint16 and bits >= 10 else None)

import subprocess
import sys

import imagecodecs
import numpy as np
import pydicom
import pytest
from pydicom import uid
from pydicom.encaps import encapsulate

from linelens.frames.sources import is_sequence, read_frames, read_still

DEEP = np.random.default_rng(0).integers(0, 4096, (3, 40, 50), np.uint16)
PACKERS = {
    uid.JPEGLosslessSV1: lambda frame: imagecodecs.jpeg8_encode(frame, lossless=True, bitspersample=12),
    uid.JPEGLSLossless: imagecodecs.jpegls_encode,
    uid.JPEG2000Lossless: lambda frame: imagecodecs.jpeg2k_encode(frame, codecformat="j2k", reversible=True),
}
PLAIN = [uid.ExplicitVRLittleEndian, uid.ImplicitVRLittleEndian, uid.DeflatedExplicitVRLittleEndian, uid.RLELossless]


def write(path, pixels, syntax=uid.ExplicitVRLittleEndian, meaning="MONOCHROME2", bits=12, **fields):
    dataset = pydicom.Dataset()
    dataset.SOPClassUID = uid.DigitalXRayImageStorageForPresentation
    dataset.set_pixel_data(pixels, meaning, bits)
    dataset.update(fields)
    if syntax == uid.RLELossless:
        dataset.compress(syntax)
    elif syntax in PACKERS:
        dataset.PixelData = encapsulate([bytes(PACKERS[syntax](one)) for one in pixels.reshape(-1, 40, 50)])
    dataset.file_meta.TransferSyntaxUID = syntax
    dataset.save_as(path, enforce_file_format=True)
    return path


@pytest.mark.filterwarnings("ignore:End of file")
@pytest.mark.parametrize("syntax", [*PLAIN, *PACKERS], ids=lambda syntax: syntax.keyword)
def test_radiographs_give_the_detectors_values_and_a_cut_one_is_a_fault(tmp_path, syntax):
    path = write(tmp_path / "1.2.840.7", DEEP[0], syntax, WindowCenter=100, WindowWidth=50)
    for frame in (read_still(path, grey=True), read_still(path.read_bytes(), grey=True)):
        assert (frame.fault, frame.bit_depth, frame.pixels.dtype) == ("", 12, np.uint16)
        assert np.array_equal(frame.pixels, DEEP[0])
    stack = write(tmp_path / "b.dcm", DEEP, syntax, FrameTime=40)
    frames = list(read_frames(stack, grey=True))
    assert is_sequence(stack)
    assert np.array_equal([frame.pixels for frame in frames], DEEP)
    assert [frame.time_s for frame in frames] == pytest.approx([0, 0.04, 0.08])
    for cut in (path, stack):
        cut.write_bytes(cut.read_bytes()[:-300])
        assert list(read_frames(cut, grey=True))[-1].fault


def test_values_are_those_that_the_file_means(tmp_path):
    def read(*args, **fields):
        return read_still(write(tmp_path / "a.dcm", *args, **fields), grey=False).pixels

    signed, colour = DEEP[0].astype(np.int16) - 2048, np.dstack(DEEP >> 4).astype(np.uint8)
    assert np.array_equal(read(4095 - DEEP[0], meaning="MONOCHROME1"), DEEP[0])
    assert np.array_equal(read(-signed, meaning="MONOCHROME1", bits=16), signed)
    assert np.array_equal(read(DEEP[0], RescaleSlope=2, RescaleIntercept=-1000), 2.0 * DEEP[0] - 1000)
    assert np.array_equal(read(signed.view(np.uint16) & 4095, uid.JPEGLSLossless, PixelRepresentation=1), signed)
    assert np.array_equal(read(colour, meaning="RGB", bits=8), colour)


@pytest.mark.parametrize("implicit", [True, False])
def test_an_old_file_without_a_preamble(tmp_path, implicit):
    bare = pydicom.Dataset(pydicom.dcmread(write(tmp_path / "a.dcm", DEEP[0])))
    bare.preamble, bare.file_meta = None, pydicom.FileMetaDataset()
    pydicom.dcmwrite(tmp_path / "b", bare, implicit_vr=implicit, little_endian=True)
    assert np.array_equal(read_still(tmp_path / "b", grey=True).pixels, DEEP[0])


def test_without_the_extra_a_radiograph_is_a_fault_that_names_it(tmp_path):
    script = (
        "import sys; sys.modules['pydicom'] = None; from linelens.frames.sources import read_frames;"
        "print(next(read_frames(sys.argv[1], grey=True)).fault)"
    )
    command = [sys.executable, "-c", script, write(tmp_path / "a.dcm", DEEP[0])]
    assert '".[dicom]"' in subprocess.check_output(command, text=True)

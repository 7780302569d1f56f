import struct

import av
import cv2
import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st

from linelens.frames.colour import to_grey
from linelens.frames.sources import frame_batches, is_sequence, read_frames, read_still
from linelens.frames.video import pixels_of

RNG = np.random.default_rng(0)
CLIP = np.stack([cv2.resize(RNG.integers(0, 256, (6, 8), np.uint8), (64, 48)) for _ in range(70)])
DEEP = RNG.integers(0, 4096, (7, 10, 12), np.uint16)
ENCODER_OPTIONS = {"ffv1": {"level": "3", "slicecrc": "1"}, "libvpx-vp9": {"lossless": "1"}}
VIDEOS = [
    ("raw.avi", "rawvideo", "gray"),
    ("bgr.avi", "rawvideo", "bgr24"),
    ("ffv1.mkv", "ffv1", "gray"),
    ("mjpeg.avi", "mjpeg", "yuvj420p"),
    ("mpeg4.avi", "mpeg4", "yuv420p"),
    ("h264.mp4", "libx264", "yuv420p"),
    ("full.mp4", "libx264", "yuvj420p"),
    ("h264.mkv", "libx264", "yuv420p"),
    ("vp9.webm", "libvpx-vp9", "yuv420p"),
    ("h264.ts", "libx264", "yuv420p"),
    ("h264.m2ts", "libx264", "yuv420p"),
    ("h264.vob", "libx264", "yuv420p"),
    ("h264.mpg", "libx264", "yuv420p"),
]


def write_video(path, codec, layout, clip=CLIP, given_as="gray", rotation=0, pause_after=None):
    with av.open(str(path), "w", options={"movflags": "faststart"} if path.suffix == ".mp4" else {}) as video:
        stream = video.add_stream(codec, rate=100, options=ENCODER_OPTIONS.get(codec, {"qmax": "4"}))
        stream.height, stream.width, stream.pix_fmt = *clip.shape[1:3], layout
        if rotation:
            stream.set_display_rotation(rotation)
        for index, picture in enumerate(clip):
            frame = av.VideoFrame.from_ndarray(picture, format=given_as)
            if layout.startswith("yuv"):
                frame = frame.reformat(format=layout, dst_color_range="JPEG" if "j" in layout else "MPEG")
            frame.pts = index + (9 if pause_after and index > pause_after else 0)
            video.mux(stream.encode(frame))
        video.mux(stream.encode())
    return path


def write_mraw(folder, bits=16, side="Lower", xml=False):
    samples = DEEP.ravel()
    if bits == 12:
        first, second = samples[::2], samples[1::2]
        data = np.stack([first >> 4, (first & 15) << 4 | second >> 8, second & 255], 1).astype(np.uint8)
    else:
        data = (samples << (4 if side == "Higher" else 0)).astype("<u2")
    (folder / "shot.mraw").write_bytes(data.tobytes())
    if xml:
        (folder / "shot.cihx").write_bytes(
            b"\0\xff\x80binary"
            + f"<cih><imageDataInfo><resolution><width>12</width><height>10</height></resolution><colorInfo>"
            f"<type>Mono</type><bit>{bits}</bit></colorInfo><effectiveBit><depth>12</depth><side>{side}</side>"
            "</effectiveBit></imageDataInfo><frameInfo><totalFrame>7</totalFrame><skipFrame>2</skipFrame></frameInfo>"
            "<recordInfo><recordRate>20000</recordRate></recordInfo></cih>".encode()
        )
    else:
        (folder / "shot.cih").write_text(
            f"#Camera Information Header\nRecord Rate(fps) : 10000\nTotal Frame : 7\nImage Width : 12\n"
            f"Image Height : 10\nColor Type : Mono\nColor Bit : {bits}\nEffectiveBit Depth : 12\n"
            f"EffectiveBit Side : {side}\n"
        )
    return folder / "shot.mraw"


def write_cine(path, clip=DEEP, bayer=False):
    count, height, width = clip.shape
    setup = bytearray(7000)
    struct.pack_into("<2sH", setup, 140, b"ST", len(setup))
    struct.pack_into("<I", setup, 768, 5000)
    struct.pack_into("<I", setup, 896, 12)
    struct.pack_into("<I", setup, 808, 4 * bayer)
    table_at = 84 + len(setup)
    header = struct.pack("<2sHHHiIiIIIIQ", b"CI", 44, 2 * bayer, 1, 0, count, 0, count, 44, 84, table_at, 0)
    bitmap = struct.pack("<IiiHHII16x", 40, width, height, 1, 16, 0, clip[0].nbytes)
    images = [struct.pack("<II", 8, image.nbytes) + image[::-1].astype("<u2").tobytes() for image in clip]
    offsets = (table_at + 8 * count + len(images[0]) * np.arange(count)).astype("<i8")
    path.write_bytes(header + bitmap + setup + offsets.tobytes() + b"".join(images))
    return path


def write_stack(folder, kind):
    if kind == "mraw":
        return write_mraw(folder)
    path = folder / f"shot.{kind.partition('-')[0]}"
    if kind == "cine":
        write_cine(path)
    elif kind == "mkv":
        write_video(path, "ffv1", "gray12le", DEEP, "gray12le")
    elif kind.startswith("npy"):
        np.save(path, np.asfortranarray(DEEP) if kind == "npy-fortran" else DEEP.astype(">u2"))
    elif kind == "tif-pages":
        cv2.imwritemulti(str(path), list(DEEP))
    else:
        tifffile.imwrite(path, DEEP, imagej=kind != "tif", truncate=kind == "tif-one-header")
    return path


STACKS = ["mraw", "cine", "mkv", "npy", "npy-fortran", "tif", "tif-pages", "tif-imagej", "tif-one-header"]


def frames_of(path, grey=True):
    frames = list(read_frames(path, grey=grey))
    assert [frame.index for frame in frames] == list(range(len(frames)))
    return frames


def stacked(frames):
    assert [frame.fault for frame in frames if frame.fault] == []
    return np.stack([frame.pixels for frame in frames])


@pytest.mark.parametrize(("name", "codec", "layout"), VIDEOS)
def test_videos_keep_their_frames_levels_and_times(tmp_path, name, codec, layout):
    path = write_video(tmp_path / f"焊 %d {name}", codec, layout)
    frames = frames_of(path)
    assert np.abs(stacked(frames) - CLIP.astype(float)).mean() <= (2 if layout.startswith("yuv") else 0)
    assert [frame.time_s for frame in frames] == pytest.approx(np.arange(70) / 100)
    assert np.array_equal([to_grey(frame.pixels) for frame in frames_of(path, grey=False)], stacked(frames))
    assert is_sequence(path)
    assert "stream" in read_still(path, grey=True).fault


@pytest.mark.parametrize(("name", "codec", "layout"), VIDEOS)
@pytest.mark.parametrize("kept", [0.01, 0.5, 0.9])
def test_a_video_cut_short_ends_with_a_fault(tmp_path, name, codec, layout, kept):
    path = write_video(tmp_path / name, codec, layout)
    whole = stacked(frames_of(path))
    path.write_bytes(path.read_bytes()[: int(path.stat().st_size * kept) | 1])  # never between two MPEG packets
    frames = frames_of(path)
    assert frames[-1].fault
    sound = [frame.pixels for frame in frames if not frame.fault]
    assert all((whole == pixels).all(axis=(1, 2)).any() for pixels in sound)


@pytest.mark.parametrize(("name", "codec", "layout"), VIDEOS)
def test_a_video_damaged_in_the_middle_has_a_fault(tmp_path, name, codec, layout):
    path = write_video(tmp_path / name, codec, layout)
    data = bytearray(path.read_bytes())
    data[len(data) // 2 : len(data) // 2 + len(data) // 20] = bytes(len(data) // 20)
    path.write_bytes(data)
    assert any(frame.fault for frame in frames_of(path))


@pytest.mark.parametrize(("name", "codec"), [("a.mkv", "ffv1"), ("a.mp4", "libx264")])
def test_damage_within_one_frame_is_a_fault(tmp_path, name, codec):
    path = write_video(tmp_path / name, codec, "gray")
    with av.open(str(path)) as video:
        packet = bytes(list(video.demux())[30])
    middle = len(packet) // 2
    path.write_bytes(path.read_bytes().replace(packet, packet[:middle] + bytes(12) + packet[middle + 12 :]))
    frames = frames_of(path)
    assert "damaged" in frames[-1].fault
    assert len(frames) <= 31


def test_a_transport_stream_that_lost_a_packet_has_a_fault(tmp_path):
    data = write_video(tmp_path / "a.ts", "libx264", "yuv420p").read_bytes()
    at = next(at for at in range(188 * 60, len(data), 188) if data[at + 1 : at + 3] == b"\1\0")
    (tmp_path / "a.ts").write_bytes(data[:at] + data[at + 188 :])
    assert "damaged" in frames_of(tmp_path / "a.ts")[-1].fault


def test_a_recorders_program_stream_is_read_whatever_its_name(tmp_path):
    path = write_video(tmp_path / "a.vob", "libx264", "yuv420p")
    (tmp_path / "a.mp4").write_bytes(b"IMKH" + bytes(36) + path.read_bytes())
    assert np.array_equal(stacked(frames_of(tmp_path / "a.mp4")), stacked(frames_of(path)))


@pytest.mark.parametrize(
    ("suffix", "codec"), [(".mp4", "libx265"), (".mp4", "libx264"), (".avi", "mpeg4"), (".ts", "libx264")]
)
def test_a_recording_that_starts_between_key_frames_is_read_from_the_first(tmp_path, suffix, codec):
    whole, late = tmp_path / f"whole{suffix}", tmp_path / f"late{suffix}"
    fixed = "keyint=40:min-keyint=40:scenecut=0:bframes=0:open-gop=0"
    options = {"g": "40", "sc_threshold": "1000000000", "x264-params": fixed, "x265-params": f"{fixed}:log-level=none"}
    with av.open(whole, "w") as video:
        stream = video.add_stream(codec, rate=4, options=options, height=48, width=64)  # 10 s between key frames
        for picture in CLIP:
            video.mux(stream.encode(av.VideoFrame.from_ndarray(picture, "gray")))
        video.mux(stream.encode())
    with av.open(whole) as source, av.open(late, "w") as cut:
        stream = cut.add_stream_from_template(source.streams.video[0])
        for packet in [packet for packet in source.demux() if packet.size][3:]:
            packet.stream = stream
            cut.mux(packet)
    assert np.array_equal(stacked(frames_of(late)), stacked(frames_of(whole))[40:])


@pytest.mark.parametrize(("name", "codec"), [("a.h264", "libx264"), ("a.wmv", "wmv2"), ("a.flv", "flv")])
def test_a_video_in_which_lost_frames_would_not_show_says_how_to_convert_it(tmp_path, name, codec):
    [frame] = frames_of(write_video(tmp_path / name, codec, "yuv420p", CLIP[:3]))
    assert "ffmpeg -i" in frame.fault


def test_a_varying_frame_rate_is_no_damage(tmp_path):
    for name, codec in [("a.avi", "rawvideo"), ("a.mkv", "ffv1"), ("a.mp4", "libx264")]:
        frames = frames_of(write_video(tmp_path / name, codec, "gray", pause_after=30))
        assert len(stacked(frames)) == 70
        assert frames[-1].time_s == pytest.approx(0.78)


@pytest.mark.parametrize("layout", ["yuv420p", "yuvj444p", "yuv420p10le"])
def test_colour_videos_are_rgb(tmp_path, layout):
    orange = np.full((3, 48, 64, 3), (200, 120, 40), np.uint8)
    found = stacked(frames_of(write_video(tmp_path / "a.mp4", "libx264", layout, orange, "rgb24"), grey=False))
    assert found.mean(axis=(0, 1, 2)) / (4 if "10" in layout else 1) == pytest.approx((200, 120, 40), abs=3)


def test_a_rotated_video_is_turned_as_in_a_player(tmp_path):
    path = write_video(tmp_path / "a.mp4", "libx264", "yuvj420p", CLIP[:2], rotation=90)
    assert np.abs(frames_of(path)[0].pixels - np.rot90(CLIP[0]).astype(float)).mean() < 2


def test_palette_frames():
    ramp = np.repeat(np.arange(256, dtype=np.uint8)[::-1, None], 4, axis=1)
    assert np.array_equal(pixels_of(av.VideoFrame.from_ndarray((CLIP[0], ramp), "pal8"), grey=True), 255 - CLIP[0])
    ramp[:, 2:] = 0
    red = pixels_of(av.VideoFrame.from_ndarray((CLIP[0], ramp), "pal8"), grey=False)
    assert np.array_equal(red, np.dstack([255 - CLIP[0], 0 * CLIP[0], 0 * CLIP[0]]))


@pytest.mark.parametrize("kind", STACKS)
def test_stacks_give_the_recorded_values(tmp_path, kind):
    path = write_stack(tmp_path, kind)
    found = stacked(frames_of(path))
    assert found.dtype == np.uint16
    assert np.array_equal(found, DEEP)
    assert "stream" in read_still(path, grey=True).fault


@pytest.mark.parametrize("kind", STACKS)
def test_a_stack_cut_short_ends_with_a_fault(tmp_path, kind):
    path = write_stack(tmp_path, kind)
    path.write_bytes(path.read_bytes()[:-600])
    frames = frames_of(path)
    assert frames[-1].fault
    assert all(np.array_equal(frame.pixels, DEEP[frame.index]) for frame in frames if not frame.fault)


@pytest.mark.parametrize("xml", [False, True])
@pytest.mark.parametrize(("bits", "side"), [(12, "Lower"), (16, "Lower"), (16, "Higher")])
def test_photron_layouts(tmp_path, bits, side, xml):
    path = write_mraw(tmp_path, bits, side, xml)
    frames = frames_of(path)
    assert np.array_equal(stacked(frames), DEEP)
    assert (frames[3].time_s, frames[3].bit_depth) == (pytest.approx(0.0003), 12)
    assert np.array_equal(stacked(frames_of(path.with_suffix(".cihx" if xml else ".cih"))), DEEP)
    assert sum(len(load()) for load in frame_batches([tmp_path], grey=True)) == 7


def test_a_colour_cine_is_demosaiced_at_its_own_depth(tmp_path):
    mosaic = np.tile(np.array([[4000, 2000], [2000, 500]], np.uint16), (2, 8, 8))
    frames = frames_of(write_cine(tmp_path / "a.cine", mosaic, bayer=True), grey=False)
    assert stacked(frames).mean(axis=(0, 1, 2)) == pytest.approx((4000, 2000, 500), abs=16)
    assert (frames[1].time_s, frames[1].bit_depth) == (pytest.approx(1 / 5000), 12)


def test_a_cut_recording_is_one_file_when_named_by_its_header(tmp_path):
    path = write_mraw(tmp_path, 16, xml=True)
    path.write_bytes(path.read_bytes()[:-10])
    frames = frames_of(path.with_suffix(".cihx"))
    assert frames[-1].fault
    assert {frame.file for frame in frames} == {str(path.with_suffix(".cihx"))}


def test_a_stack_that_describes_only_its_first_page(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", DEEP, truncate=True)
    assert np.array_equal(stacked(frames_of(tmp_path / "a.tif")), DEEP)


def test_bare_motion_jpeg_is_not_judged_by_its_first_frame(tmp_path):
    (tmp_path / "a.mjpeg").write_bytes(3 * cv2.imencode(".jpg", CLIP[0])[1].tobytes())
    [[frame]] = [load() for load in frame_batches([tmp_path], grey=True)]
    assert "save it as AVI" in frame.fault


def test_a_recording_without_its_header_says_so(tmp_path):
    (tmp_path / "shot.mraw").write_bytes(bytes(100))
    assert ".cih" in frames_of(tmp_path / "shot.mraw")[0].fault


def test_npy_files_that_are_not_stacks(tmp_path):
    np.save(tmp_path / "rgb.npy", np.dstack(CLIP[:3]))
    np.save(tmp_path / "pickle.npy", np.array([[{}, {}]], object))
    assert np.array_equal(read_still(tmp_path / "rgb.npy", grey=False).pixels, np.dstack(CLIP[:3]))
    assert "numbers" in frames_of(tmp_path / "pickle.npy")[0].fault


@pytest.mark.parametrize(
    "script",
    ["ffconcat version 1.0\nfile real.avi\n", "#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\nreal.avi\n#EXT-X-ENDLIST"],
)
def test_a_playlist_is_not_followed(tmp_path, script):
    write_video(tmp_path / "real.avi", "rawvideo", "gray")
    (tmp_path / "list.avi").write_text(script)
    [frame] = frames_of(tmp_path / "list.avi")
    assert "not an image or video" in frame.fault


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("kind", ["cih", "cihx", "npy", "tif-pages", "avi", "cine"])
def test_any_damage_to_a_header_gives_frames_or_faults(tmp_path, kind):
    if kind.startswith("cih"):
        path = write_mraw(tmp_path, 12, xml=kind == "cihx").with_suffix(f".{kind}")
    else:
        path = (
            write_video(tmp_path / "a.avi", "rawvideo", "gray", CLIP[:3])
            if kind == "avi"
            else write_stack(tmp_path, kind)
        )
    sound = path.read_bytes()

    @given(
        st.lists(st.tuples(st.integers(-150, 150), st.sampled_from(b"\0\x01\x7f\xff019-. <")), min_size=1, max_size=4)
    )
    def survives(changes):
        data = bytearray(sound)
        for at, value in changes:
            data[at] = value
        path.write_bytes(data)
        frames = frames_of(path)
        assert 0 < len(frames) < 1000
        assert all(frame.fault if frame.pixels is None else frame.pixels.ndim == 2 for frame in frames)

    survives()


def test_every_studio_level_is_stretched_exactly():
    planes = np.full((24, 256), 128, np.uint8)
    planes[:16] = np.arange(256)
    wanted = ((np.arange(256) - 16) * 255 / 219).round().clip(0, 255)
    assert (pixels_of(av.VideoFrame.from_ndarray(planes, "yuv420p"), grey=True) == wanted).all()

"""A video's packets, checked. FFmpeg skips damage and stops at a cut without a word, so we count and compare."""

import re
import zlib
from collections.abc import Iterator
from pathlib import Path

import av
from av.container import InputContainer
from av.video.stream import VideoStream

from linelens.core.errors import FrameError
from linelens.frames.frame import cut_short
from linelens.frames.mpeg import program_damage, transport_damage

DAMAGED = "the video is damaged or cut short near this frame"
_BLOCK_OVERHEAD = 96
"""More bytes than Matroska puts between two packets."""
_ZEROS = re.compile(rb"\0{8}")
_ZEROS_WITHIN = re.compile(rb"\0{8}[^\0\x01]")
"""A stream with start codes may have zeros before one, and at the end of a packet."""
_MIRRORED = bytes(int(f"{byte:08b}"[::-1], 2) for byte in range(256))


def sound_packets(video: InputContainer, stream: VideoStream) -> Iterator[av.Packet]:
    """The stream's packets. Raises FrameError at damage that its decoder would hide, or if packets are missing."""
    codec = stream.codec_context
    # H.264 and H.265 have no checksums, but never hold a run of zeros, which is what lost data leaves.
    escaped = codec.name in ("h264", "hevc")
    lost = _ZEROS if (codec.extradata or b"").startswith(b"\1") else _ZEROS_WITHIN
    sums_fit = set()
    for packet in _before(_stream_damage(video, stream), _counted_packets(video, stream)):
        if codec.name == "ffv1" and packet.size:
            # Its checksums are optional, and FFmpeg only logs a mismatch. Where present, all of them fit.
            sums_fit.add(zlib.crc32(bytes(packet).translate(_MIRRORED), 0xFFFFFFFF) == 0xFFFFFFFF)
        if len(sums_fit) > 1 or (escaped and bytes(8) in (data := bytes(packet)) and lost.search(data)):
            raise FrameError(DAMAGED)
        yield packet


def _stream_damage(video: InputContainer, stream: VideoStream) -> int | None:
    path = Path(video.name.removeprefix("file:"))
    if video.format.name == "mpegts":
        return transport_damage(path, stream.id)
    return program_damage(path) if video.format.name == "mpeg" else None


def _before(damage: int | None, packets: Iterator[av.Packet]) -> Iterator[av.Packet]:
    """The packets that surely end before that place in the file. Not all of them know their own."""
    if damage is None:
        yield from packets
        return
    waiting: list[av.Packet] = []
    for packet in packets:
        if packet.pos is not None and packet.pos >= 0:
            if packet.pos >= damage:
                break
            yield from waiting
            waiting = []
        waiting.append(packet)
    raise FrameError(DAMAGED)


def _counted_packets(video: InputContainer, stream: VideoStream) -> Iterator[av.Packet]:
    demuxer = video.format.name.partition(",")[0]
    indexed = len(stream.index_entries) if demuxer in ("avi", "mov", "cine") else 0
    count = end = position = 0
    skipped = False
    for packet in video.demux():
        if packet.size and packet.pos is not None:
            skipped |= 0 < position < packet.pos - _BLOCK_OVERHEAD
            position = packet.pos + packet.size
        if packet.stream.index != stream.index:
            continue
        if packet.size:
            count += 1
            stamp = packet.dts if demuxer == "avi" else packet.pts
            end = max(end, (stamp or 0) + (packet.duration or 1))
        yield packet
    if count < indexed:
        raise cut_short(count, indexed)
    if demuxer == "avi" and end < stream.frames and indexed < stream.frames:
        raise cut_short(count, stream.frames)
    if demuxer == "matroska":
        _check_matroska(video, stream, count, end, skipped)


def _check_matroska(video: InputContainer, stream: VideoStream, count: int, end: int, skipped: bool) -> None:
    """Matroska states no frame count, and its rate may vary. It does state its length, in bytes and in time."""
    path = Path(video.name.removeprefix("file:"))
    with path.open("rb") as file:
        before, segment, after = file.read(256).partition(b"\x18\x53\x80\x67")
    if after:
        width = 9 - after[0].bit_length()
        unknown = (1 << 7 * width) - 1
        length = int.from_bytes(after[:width]) & unknown
        if length != unknown and len(before + segment) + width + length > path.stat().st_size:
            raise FrameError(f"the video is cut short after {count} frames")
    stated_s, rate = _stated_seconds(video, stream), stream.average_rate or stream.guessed_rate
    if stated_s and rate and stream.time_base:
        early = stated_s - end * stream.time_base > 2 / rate + stream.time_base
        if count < round(stated_s * rate) and (early or skipped):
            raise cut_short(count, round(stated_s * rate))


def _stated_seconds(video: InputContainer, stream: VideoStream) -> float | None:
    """The length of the picture track. The container's length may be that of a longer sound track."""
    clock = stream.metadata.get("DURATION", "").split(":")
    if len(clock) == 3 and all(part.replace(".", "", 1).isdecimal() for part in clock):
        return 3600 * float(clock[0]) + 60 * float(clock[1]) + float(clock[2])
    return video.duration / av.time_base if video.duration and len(video.streams) == 1 else None

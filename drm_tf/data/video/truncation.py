"""Telling a file that has lost either end from one whose picture is just shorter than its sound."""

import re
import struct
import uuid
from pathlib import Path

import av
from av.container import InputContainer
from av.video.stream import VideoStream

from drm_tf.data.video.frames import VideoError
from drm_tf.data.video.packets import WHOLE_PACKETS, Packets

ASF_FILE_PROPERTIES = uuid.UUID("8cabdca1-a947-11cf-8ee4-00c00c205365").bytes_le
GIF_FRAME = re.compile(rb"\0!\xf9\x04....\0,", re.DOTALL)
ENDLESS_SEGMENT = bytes.fromhex("18538067 01ffffffffffffff")
# FFmpeg writes this many frames in the header of an AVI that it can't go back to.
AVI_UNKNOWN_LENGTH = 2**30
# A stated duration is rounded, and may count the padding of the sound's last packet.
SPARE_SECONDS = 0.1
# Indexes and tags at the end of a whole file are smaller than both of these.
SPARE_BYTES, SPARE_SHARE = 2000, 0.05
# Between a container's header and its first packet.
LEAD_BYTES = 500
MATROSKA_SEGMENT, MATROSKA_CLUSTER = 0x18538067, 0x1F43B675
WINDOW_BYTES = 2**17
REMEDY = "Copy it again, or re-encode it to keep what is there."


def check_whole(
    path: Path, container: InputContainer, stream: VideoStream, packets: Packets
) -> int:
    """Refuses a file, read to its end, that lacks its start or is shorter than it states.

    Returns:
        For a file that states none but visibly breaks off, the fewest frames that it lost. Else 0.
    """
    kind, size = container.format.name, path.stat().st_size
    if _starts_damaged(path, kind, packets):
        raise VideoError(path, f"Its start is damaged, so no time in it can be trusted. {REMEDY}")
    unit = float(stream.time_base or 0)
    reached, stated, spare = packets.reached, 0.0, SPARE_SECONDS + packets.interval
    if "mp4" in kind:
        # Its index lists every packet, less those that an edit leaves out.
        entries = stream.index_entries
        ends = (each.pos + each.size for s in container.streams for each in s.index_entries)
        if len(entries) > len(packets.times) or max(ends) > size:
            raise _cut_short(path, packets.end, (stream.duration or 0) * unit)
        if stream.frames >= len(entries):
            return 0
    elif kind == "avi" and 0 < stream.frames < AVI_UNKNOWN_LENGTH:
        # An empty chunk repeats the frame before it.
        tail = re.split(rb"idx1|ix\d\d", _read(path, packets.last_byte))[0]
        repeats = tail.count(b"%02ddc\0\0\0\0" % stream.index)
        reached = packets.end + (repeats + packets.placeholders) * unit
        stated, spare = (stream.frames + (stream.start_time or 0)) * unit, packets.interval / 2
    elif kind == "gif":
        frames = sum(1 for _ in GIF_FRAME.finditer(path.read_bytes()))
        if frames > len(packets.times) + 1:
            raise _cut_short(path, packets.end, packets.end * frames / len(packets.times))
    elif kind == "asf":
        stated_size, stated = _asf_length(path)
        if size < stated_size and reached + spare >= stated:
            raise VideoError(path, f"It has {size:,} of a stated {stated_size:,} bytes. {REMEDY}")
    elif kind == "mxf" or (stream.duration is None and _was_finished(path, kind)):
        # Where a file has no duration, FFmpeg guesses one from the bit rate, for each stream too.
        stated = (container.duration or 0) / av.time_base

    if stated:
        if reached + spare < stated:
            raise _cut_short(path, reached, stated)
        return 0
    unread = size - packets.last_byte
    if unread > max(SPARE_BYTES, SPARE_SHARE * size) and kind not in ("avi", "asf", "ogg"):
        return max(round(len(packets.times) * unread / packets.last_byte), 1)
    return int(_breaks_off(path, kind, size, unread))


def _cut_short(path: Path, reached: float, stated: float) -> VideoError:
    return VideoError(path, f"It ends after {reached:.2f} s of a stated {stated:.2f} s. {REMEDY}")


def _starts_damaged(path: Path, kind: str, packets: Packets) -> bool:
    """FFmpeg passes over damage before the first frame, and the file seems merely to start late."""
    if kind in WHOLE_PACKETS and packets.skipped_first > LEAD_BYTES and packets.times[0] > 0:
        return True
    head = _read(path, 0)
    if packets.first_byte > len(head) - LEAD_BYTES and kind != "matroska,webm":
        return False
    if kind == "avi":
        # Padding, an index or a list may come first, but something with a name does.
        return bool(re.search(rb"(?s)LIST....movi(?!\w{3})", head[: packets.first_byte + 4]))
    if kind == "asf":
        return packets.first_byte - int.from_bytes(head[16:24], "little") > LEAD_BYTES
    if kind == "flv":
        place = 13
        while place < packets.first_byte and head[place] in (8, 9, 18):  # Sound, picture, script.
            place += 15 + int.from_bytes(head[place + 1 : place + 4])
    elif kind == "matroska,webm":
        place = _matroska_header_end(path)
    else:
        return False
    return packets.first_byte - place > LEAD_BYTES


def _matroska_header_end(path: Path) -> int:
    """Where the first cluster of frames starts, or the first thing that is no element at all."""
    place = 0
    while len(element := _read(path, place, 12)) == 12 and element[0] >= 0x10:
        # An id's length, and then a size's, is one more than its leading zero bits.
        id_bytes = 9 - element[0].bit_length()
        size_bytes = 9 - element[id_bytes].bit_length()
        name = int.from_bytes(element[:id_bytes])
        size = int.from_bytes(element[id_bytes:][:size_bytes]) % 2 ** (7 * size_bytes)
        if name == MATROSKA_CLUSTER:
            break
        place += id_bytes + size_bytes + (0 if name == MATROSKA_SEGMENT else size)
    return place


def _was_finished(path: Path, kind: str) -> bool:
    """Whether a writer went back to fill in the duration. A live one can only guess it."""
    return kind == "flv" or (kind == "matroska,webm" and ENDLESS_SEGMENT not in _read(path, 0)[:99])


def _asf_length(path: Path) -> tuple[int, float]:
    """A WMV's stated bytes and seconds, or zeros. FFmpeg withholds both from a file cut short."""
    properties = _read(path, 0).partition(ASF_FILE_PROPERTIES)[2]
    if len(properties) < 76:
        return 0, 0
    size, ticks, preroll, flags = struct.unpack_from("<24xQ16xQ8xQI", properties)
    is_broadcast = flags & 1
    return (size, ticks / 1e7 - preroll / 1e3) if size and not is_broadcast else (0, 0)


def _breaks_off(path: Path, kind: str, size: int, unread: int) -> bool:
    """Whether a file stops where its format doesn't let it."""
    tail = _read(path, max(size - WINDOW_BYTES, 0))
    if kind == "gif":
        return not tail.rstrip(b"\0\r\n").endswith(b"\0;")
    if kind == "mpegts":
        return all(size % packet for packet in (188, 192, 204))
    if kind == "ogg":
        page = tail[tail.rfind(b"OggS") :]
        is_last = len(page) > 26 and page[5] & 4
        return not is_last or len(page) < 27 + page[26] + sum(page[27 : 27 + page[26]])
    if kind == "mpeg":
        start = max(tail.rfind(bytes([0, 0, 1, stream])) for stream in range(0xBD, 0xF0))
        return start + 6 + int.from_bytes(tail[start + 4 : start + 6]) > len(tail)
    if kind == "matroska,webm":  # It may end with an index of key frames, or with tags.
        return unread > 64 and not re.search(b"\x1cS\xbbk|\x12T\xc3g", tail[-unread:])
    return kind == "yuv4mpegpipe" and unread > 16


def _read(path: Path, start: int, size: int = WINDOW_BYTES) -> bytes:
    with path.open("rb") as file:
        file.seek(start)
        return file.read(size)

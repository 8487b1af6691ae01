"""What a video's packets tell without decoding: each frame's time, and where bytes were skipped."""

from array import array
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import av
import numpy as np
from av.container import InputContainer
from av.video.stream import VideoStream
from scipy.ndimage import maximum_filter1d, minimum_filter1d

from drm_tf.data.video.frames import (
    FEW_FRAMES,
    LONG_INTERVAL,
    MAX_SIDE,
    VideoError,
    check_length,
    check_name,
    check_size,
    oversize,
)

# Opening a file decodes a little of it. The margin is for the padding that decoders add.
DECODER_OPTIONS = {"max_pixels": str((MAX_SIDE + 128) ** 2)}
# These hold no times of display, so FFmpeg's are guesses.
DECODING_TIMES_ONLY = ("avi", "asf")
# With more long intervals than this, the rate is variable.
MAX_LONG_SHARE = 0.02
# Damage shows among this many packets around it, since they aren't stored in order of display.
NEIGHBOURS = 9
# A picture is stored fewer than this many packets ahead of its turn.
REORDERING = 17
MAX_LEAP_SECONDS = 0.5
# These can be joined at any moment, so they needn't begin with a key frame.
BROADCAST = ("mpeg", "mpegts")
# These store a packet in one piece. Others slice it into blocks, with headers and padding.
WHOLE_PACKETS = ("matroska,webm", "flv", "avi")
AVI_HEADER_BYTES = 8
SLICING_OVERHEAD = 0.05
# What may lie between two packets of a whole file, beyond what lies between its others.
SPARE_BYTES, SPARE_BYTES_IF_SLICED = 100, 600
# A failed copy leaves zeros. These codecs write no such run, and may decode one without complaint.
DENSE_CODECS = ("h264", "hevc", "mpeg4", "vp8", "vp9", "av1", "wmv2", "wmv3")
ZEROS = bytes(400)
# These find their way again after damage, and leave no trace but the frames that they dropped.
TRACELESS = ("asf", "flv", "mpeg", "mpegts", "mxf")
ROW_SIZE = 8
UNREADABLE = "It can't be read as a video. Copy it again, or re-encode it."


@dataclass(frozen=True)
class Packets:
    """A video stream's packets in the order stored, with an entry for each in every array.

    Attributes:
        times: Seconds from the start of the file.
        stamps: Decoding times in the stream's own unit, by which a container seeks, or NaN.
        places: Where each starts in the file. Those that share a block have the same.
        shown: False for the lead-in that a lossless cut hides, or that a broadcast began with.
        corrupt: Whether a packet is plainly damaged.
        in_turn: Whether `times` go to the pictures in turn, and not each to its packet's own.
        timed: False for a bare stream, whose times only count its packets.
        end: When the last frame goes off the screen.
        holes: `[count, 2]` stretches of time in which the container passed over unreadable bytes.
        reached: The last time, as stamped, in any stream of the file.
        first_byte: Where the first packet of any stream starts.
        skipped_first: The longest run of unread bytes from there to the first of these packets.
        last_byte: Where the last packet of any stream ends.
        placeholders: How many packets were left out for holding no picture.
    """

    times: np.ndarray
    stamps: np.ndarray
    places: np.ndarray
    shown: np.ndarray
    key: np.ndarray
    corrupt: np.ndarray
    in_turn: bool
    timed: bool
    interval: float
    end: float
    holes: np.ndarray
    reached: float
    first_byte: int
    skipped_first: float
    last_byte: int
    placeholders: int


@contextmanager
def opened(path: Path) -> Iterator[tuple[InputContainer, VideoStream]]:
    """A file, and its first video stream that isn't cover art."""
    if not path.is_file():
        raise VideoError(path, "There is no such file. Check its name and folder.")
    if path.stat().st_size == 0:
        raise VideoError(path, "The file is empty. Copy it again.")
    check_name(path.absolute())
    try:
        # FFmpeg would read a relative name such as `10:30.mp4` as a protocol.
        container = av.open(str(path.absolute()), options=DECODER_OPTIONS, metadata_errors="ignore")
    except PermissionError:
        raise VideoError(path, "You have no permission to read it. Change that.") from None
    except av.FFmpegError as error:
        raise VideoError(path, UNREADABLE) from error
    with container:
        cover = av.stream.Disposition.attached_pic
        stream = next((s for s in container.streams.video if cover not in s.disposition), None)
        if stream is None or stream.codec_context is None:
            raise VideoError(path, UNREADABLE)
        check_size(path, stream.codec_context.width, stream.codec_context.height)
        if not stream.codec_context.width and container.format.name != "mpegts":
            raise oversize(path, "Its picture is damaged or too large")
        yield container, stream


def demux(container: InputContainer, *streams: VideoStream) -> Iterator[av.Packet]:
    """The packets with data, until the file ends or can't be followed, which `check_whole` sees."""
    try:
        yield from (packet for packet in container.demux(*streams) if packet.size)
    except (av.FFmpegError, IndexError):  # PyAV trips over a stream that damage made up.
        return


def is_placeholder(packet: av.Packet, number: int) -> bool:
    """DivX and Xvid fill their first slots with one byte each, and put the pictures in later."""
    return number <= 1 and packet.size == 1 and packet.stream.codec_context.name == "mpeg4"


def read_packets(path: Path, container: InputContainer, stream: VideoStream) -> Packets:
    """Reads a newly opened file to its end."""
    kind = container.format.name
    is_dense = stream.codec_context.name in DENSE_CODECS
    # Reading adds to the index, so what the file itself lists is taken first.
    index = [(each.pos, each.timestamp) for each in stream.index_entries] if kind == "avi" else []
    rows, extents, reached, placeholders = array("d"), array("q"), 0.0, 0
    latest_place: dict[int, int] = {}
    for packet in demux(container):
        stamp = packet.dts if packet.pts is None else packet.pts
        if stamp is not None:
            reached = max(reached, (stamp + (packet.duration or 0)) * float(packet.time_base))
        # Packets that share a block of the file may have no place of their own.
        if packet.pos is not None:
            latest_place[packet.stream_index] = packet.pos
        place = latest_place.get(packet.stream_index, 0)
        extents.extend((place, packet.size))
        if packet.stream_index != stream.index:
            continue
        if is_placeholder(packet, len(rows) // ROW_SIZE):
            placeholders += 1
            continue
        stamps = (np.nan if each is None else each for each in (packet.pts, packet.dts))
        data = bytes(packet) if is_dense else b""
        # Zeros at the end may be an encoder's padding, so they count only beside missing frames.
        zeroed, padded = ZEROS in data.rstrip(b"\0"), data.endswith(ZEROS)
        flags = packet.is_keyframe, packet.is_discard, packet.is_corrupt or zeroed, padded
        rows.extend((*stamps, packet.duration or 0, place, *flags))
    pts, dts, durations, places, *columns = np.frombuffer(rows).reshape(-1, ROW_SIZE).T
    key, hidden, corrupt, ends_in_zeros = np.array(columns, bool)
    check_length(path, int((~hidden).sum()))
    if index:
        dts = _indexed_stamps(dts, places, np.array(index))
    dts[1:] -= placeholders

    is_bare = av.format.Flags.no_timestamps in av.format.Flags(container.format.flags)
    timed = not np.isnan([pts, dts]).all() and not is_bare
    times, in_turn = _times(container, stream, pts, dts, timed)
    if key[0] or kind in BROADCAST or not timed:
        shown = ~hidden & (np.arange(len(key)) >= key.argmax()) & (times >= times[key.argmax()])
    else:
        shown = ~hidden
        corrupt[: key.argmax()] = True  # Their key frame is lost.
    check_length(path, int(shown.sum()))
    steps = np.diff(np.unique(times[shown]))
    interval = float(np.median(steps)) if len(steps) else _stated_interval(stream)
    # Most containers repeat one duration for every frame, whatever the rate does.
    last = durations[times.argmax()] * float(stream.time_base or 0) if timed else 0
    end = times[shown].max() + max(last, steps[-1] if len(steps) else interval)

    starts, sizes = np.frombuffer(extents, np.int64).reshape(-1, 2).T
    skipped = _skipped_bytes(kind, places, starts, sizes)
    if kind == "avi":  # A frame that repeats is a chunk's header and nothing more.
        skipped -= AVI_HEADER_BYTES * (np.diff(dts, prepend=dts[0]) - 1)
    holes = _holes(kind, times, interval, corrupt | ends_in_zeros, skipped)
    last_byte = int(starts.max() + sizes[starts == starts.max()].sum())
    return Packets(
        times=times,
        stamps=np.fmin(pts, dts),
        places=places.astype(np.int64),
        shown=shown,
        key=key,
        corrupt=corrupt,
        in_turn=in_turn,
        timed=timed,
        interval=interval,
        end=float(end),
        holes=holes,
        reached=reached,
        first_byte=int(starts.min()),
        skipped_first=float(skipped[0]),
        last_byte=last_byte,
        placeholders=placeholders,
    )


def _times(
    container: InputContainer, stream: VideoStream, pts: np.ndarray, dts: np.ndarray, timed: bool
) -> tuple[np.ndarray, bool]:
    """Each packet's seconds from the file's start, and whether pictures take them in turn."""
    interval, unit = _stated_interval(stream), float(stream.time_base or 0)
    if not timed:
        return np.arange(len(pts)) * interval, True
    origin = (container.start_time or 0) / av.time_base
    if container.format.name in DECODING_TIMES_ONLY or np.isnan(pts).any():
        decoded = _filled((pts if np.isnan(dts).all() else dts) * unit, interval)
        start = decoded[0] if container.format.name == "avi" else (stream.start_time or 0) * unit
        times, in_turn = decoded - decoded[0] + start - origin, True
    else:
        # A stream that was put in a container without its times has them in the order stored.
        in_turn = bool(stream.codec_context.has_b_frames and np.all(np.diff(pts) >= 0))
        times = pts * unit - origin
    return np.maximum(_continuous(times, interval), 0), in_turn


def _continuous(times: np.ndarray, interval: float) -> np.ndarray:
    """Carries on, as a player does, past one wild stamp and where joined files restart a clock."""
    padded = np.pad(times, REORDERING, constant_values=(-np.inf, np.inf))
    highest = maximum_filter1d(padded, REORDERING, origin=-(REORDERING // 2))
    before, after = highest[: len(times)], highest[REORDERING + 1 :][: len(times)]
    times = times.copy()
    for place in np.flatnonzero(times > np.maximum(before, after) + MAX_LEAP_SECONDS):
        times[place] = before[place] if place else times[1]
    for place in np.flatnonzero(np.diff(times) < -MAX_LEAP_SECONDS) + 1:
        ended, following = times[:place][-REORDERING:].max(), times[place:][:REORDERING]
        if len(following) == REORDERING and following.max() < ended:
            times[place:] += ended + interval - following.min()
    return times


def _filled(stamps: np.ndarray, interval: float) -> np.ndarray:
    """Puts the packets that have no stamp evenly between those that do."""
    counted = np.arange(len(stamps)) * interval
    known = ~np.isnan(stamps)
    between = counted + np.interp(counted, counted[known], (stamps - counted)[known])
    return np.where(known, stamps, between)


def _indexed_stamps(dts: np.ndarray, places: np.ndarray, index: np.ndarray) -> np.ndarray:
    """FFmpeg counts an AVI's packets as it finds them, so only the index is right past a hole."""
    entries = np.maximum(np.searchsorted(index[:, 0], places, "right") - 1, 0)
    listed = places - index[entries, 0] <= AVI_HEADER_BYTES
    return dts + np.maximum.accumulate(np.where(listed, index[entries, 1] - dts, 0).clip(0))


def _skipped_bytes(
    kind: str, places: np.ndarray, starts: np.ndarray, sizes: np.ndarray
) -> np.ndarray:
    """The longest run of bytes in no stream's packet, from each video packet back to the last."""
    blocks, block_of = np.unique(starts, return_inverse=True)
    strides, held = np.diff(blocks), np.bincount(block_of, sizes)[:-1]
    runs = (strides - held).astype(float)
    if kind not in WHOLE_PACKETS:
        runs -= SLICING_OVERHEAD * held
    if kind in ("asf", "mpeg") and len(strides):
        runs -= 2 * np.median(strides)  # A packet's start and end are known only to a block.
    follower = np.searchsorted(np.maximum.accumulate(places), blocks[1:]).clip(max=len(places) - 1)
    longest = np.zeros(len(places))
    np.maximum.at(longest, follower, runs)
    return longest


def _holes(
    kind: str, times: np.ndarray, interval: float, corrupt: np.ndarray, skipped: np.ndarray
) -> np.ndarray:
    """A long interval alone may be a variable rate. Beside skipped bytes, it is a hole."""
    around = np.stack([minimum_filter1d(times, NEIGHBOURS), maximum_filter1d(times, NEIGHBOURS)], 1)
    ordered = np.sort(times)
    steps = np.diff(ordered, prepend=ordered[0]) / interval
    long_before = np.cumsum(steps > LONG_INTERVAL)
    first, last = long_before[np.searchsorted(ordered, around.T)]
    uneven = last > first
    if "mp4" in kind:  # Every packet is listed, so damage shows when it is decoded.
        return around[corrupt]
    ordinary = np.quantile(skipped[~uneven], 0.98) if (~uneven).any() else np.median(skipped)
    limit = 1.5 * ordinary + (SPARE_BYTES if kind in WHOLE_PACKETS else SPARE_BYTES_IF_SLICED)
    holes = around[uneven & (corrupt | (skipped > limit))]
    if kind in TRACELESS and long_before[-1] <= MAX_LONG_SHARE * len(times):
        # A lossless cut drops frames at its ends.
        brief = np.flatnonzero((steps > LONG_INTERVAL) & (steps < FEW_FRAMES + LONG_INTERVAL))
        brief = brief[(brief > NEIGHBOURS) & (brief < len(times) - NEIGHBOURS)]
        holes = np.concatenate([holes, np.stack([ordered[brief - 1], ordered[brief]], 1)])
    return holes


def _stated_interval(stream: VideoStream) -> float:
    return 1 / float(stream.codec_context.framerate or stream.guessed_rate or 25)

"""`drm watch` on files, and on streams that are served here on loopback."""

import io
import json
import os
import signal
import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from types import SimpleNamespace

import av
import numpy as np
import pytest
from PIL import Image

from drm_tf.errors import UserError
from drm_tf.serving import live, watching
from drm_tf.serving.stream import Stream
from tests.serving.stand_in import RATE, color_frames, write_colors


def broadcast(*stretches):
    """MPEG-TS, in a piece for each frame."""
    pieces, buffer = [], io.BytesIO()
    with av.open(buffer, "w", "mpegts", container_options={"flush_packets": "1"}) as container:
        stream = container.add_stream("libx264", RATE, {"tune": "zerolatency", "g": "5"})
        stream.height, stream.width = 32, 48
        for frame in color_frames(*stretches):
            before = buffer.tell()
            container.mux(stream.encode(av.VideoFrame.from_ndarray(frame, "rgb24")))
            pieces.append(buffer.getvalue()[before:])
    return pieces


@pytest.fixture
def serve():
    """Gives an address for these pieces. A function among them is called in its turn."""
    servers = []

    def start(pieces, interval=0.0, headers=()):
        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                self.send_response(200)
                for header in headers:
                    self.send_header(*header)
                self.end_headers()
                with suppress(ConnectionError):
                    for piece in pieces:
                        piece() if callable(piece) else self.wfile.write(piece)
                        time.sleep(interval)

            def log_message(self, *_):
                pass

        servers.append(server := HTTPServer(("127.0.0.1", 0), Handler))
        threading.Thread(target=server.handle_request, daemon=True).start()
        return f"http://127.0.0.1:{server.server_port}/live"

    yield start
    for server in servers:
        server.server_close()


@pytest.fixture
def patient(monkeypatch):
    """On a busy machine, frames would be dropped."""
    monkeypatch.setattr(live, "MAX_LAG_SECONDS", 60)
    monkeypatch.setattr(live, "MAX_DECODING_LAG_SECONDS", 60)
    monkeypatch.setattr(live, "MAX_PAUSE_SECONDS", 60)


@pytest.fixture
def slow_model(monkeypatch):
    """By the source's clock, each push takes three frames' time."""
    clock, push = SimpleNamespace(now=0.0), Stream.push

    def slow_push(*arguments):
        clock.now += 3 / RATE
        time.sleep(0.002)  # The packets get ahead.
        return push(*arguments)

    monkeypatch.setattr(Stream, "push", slow_push)
    monkeypatch.setattr(live, "time", SimpleNamespace(monotonic=lambda: clock.now))


def spans_in(printed):
    events = [json.loads(line) for line in printed.splitlines()]
    assert [event["end"] is None for event in events] == [True, False] * (len(events) // 2)
    return [(event["label"], event["start"], event["end"]) for event in events[1::2]]


def test_a_file_is_never_skipped_through(drm, recording, slow_model, capsys):
    drm(f"watch {recording} --json --threshold 0.5 --delay 2")
    printed = capsys.readouterr()
    assert spans_in(printed.out) == [("red", 4.05, 7.95), ("blue", 12.05, 14.95)]
    assert "within 2 s" in printed.err and "ropped" not in printed.err


def test_events_are_text_by_default(drm, capsys):
    drm("watch a/clip.mp4")
    assert capsys.readouterr().out.splitlines() == [
        "00:00:00.000 starts           red (100%)",
        "00:00:00.000 to 00:00:01.900  red (100%)",
    ]


@pytest.mark.parametrize("kind", ["mp4", "ts"])
def test_a_file_at_an_address_is_never_skipped_through(drm, serve, slow_model, capsys, kind):
    content = b"".join(broadcast(("red", 6)))
    if kind == "mp4":
        content = write_colors(Path("long.mp4"), ("red", 6)).read_bytes()
    drm(f"watch {serve([content], headers=[('Content-Length', len(content))])} --json")
    printed = capsys.readouterr()
    assert spans_in(printed.out) == [("red", 0, 5.9)] and "ropped" not in printed.err


def test_a_real_time_stream_is_told_as_it_goes_and_then_lost(recognizer, serve, patient):
    pieces, started, was_told = broadcast(("red", 2), ("idle", 1)), threading.Event(), []
    pieces.insert(18, lambda: was_told.append(started.wait(30)))
    address = serve(pieces, 1 / RATE).replace("//", "//me:secret@") + "?key=secret"
    events = []
    with pytest.raises(UserError, match=r"Lost http://127.0.0.1:\d+/live after 2.9 s"):
        source = watching.find_source(address, threading.Event())
        for event in watching.watch(source, recognizer.stream):
            events.append((event.label, event.start, event.end))
            started.set()
    assert was_told == [True]
    assert events == [("red", 0, None), ("red", 0, pytest.approx(2, abs=0.11))]


def test_a_slow_machine_drops_frames_and_keeps_the_times(drm, serve, slow_model, capsys):
    address = serve([b"".join(broadcast(("idle", 6), ("red", 8), ("idle", 6)))])
    with pytest.raises(SystemExit, match="Lost"):
        drm(f"watch {address} --json")
    printed = capsys.readouterr()
    [(label, *times)] = spans_in(printed.out)
    assert (label, times) == ("red", pytest.approx([6, 14], abs=1.2))
    assert "falling behind" in printed.err and "frame(s) in all" in printed.err


def test_when_even_decoding_is_too_slow_it_goes_on_from_a_fresh_key_frame(serve, monkeypatch):
    clock, pieces, is_late = SimpleNamespace(now=0.0), broadcast(("red", 8)), threading.Event()
    monkeypatch.setattr(live, "time", SimpleNamespace(monotonic=lambda: clock.now))
    address = serve([b"".join(pieces[:43]), is_late.wait, b"".join(pieces[43:])])
    source, times = live.LiveSource(address, threading.Event()), []
    with pytest.raises(UserError, match="Lost"):
        for frame in source.frames():
            times.append(round(frame.seconds, 3))
            if len(times) == 1:
                while source._packets.qsize() < 40:
                    time.sleep(0.01)
                clock.now = 4.3
                is_late.set()
    assert times[:3] == [0, 4.5, 4.6] and source.dropped == 44


def test_ctrl_c_ends_the_open_event(drm, serve, patient, capsys, monkeypatch):
    push, done, before = Stream.push, threading.Event(), signal.getsignal(signal.SIGINT)

    def interrupted_push(stream, frame, seconds):
        if round(seconds, 3) == 2:
            signal.raise_signal(signal.SIGINT)
        return push(stream, frame, seconds)

    monkeypatch.setattr(Stream, "push", interrupted_push)
    drm(f"watch {serve([*broadcast(('red', 4)), done.wait])} --json")
    done.set()
    assert spans_in(capsys.readouterr().out) == [("red", 0, 2)]
    assert signal.getsignal(signal.SIGINT) is before


def test_silence_ends_the_open_event_and_then_the_command(drm, serve, patient, capsys, monkeypatch):
    monkeypatch.setattr(live, "MAX_PAUSE_SECONDS", 0)
    monkeypatch.setattr(live, "LOST_SECONDS", 1)
    done = threading.Event()
    with pytest.raises(SystemExit, match=r"Lost .* Check the address"):
        drm(f"watch {serve([b''.join(broadcast(('red', 3))), done.wait])} --json")
    done.set()
    printed = capsys.readouterr()
    assert spans_in(printed.out)[0][:2] == ("red", 0) and "fallen silent" in printed.err


def test_a_pipe_whose_clock_starts_again_carries_on(drm, patient, capsys):
    os.mkfifo("pipe")
    content = b"".join(broadcast(("red", 3)) + broadcast(("blue", 3)))
    threading.Thread(target=Path("pipe").write_bytes, args=[content], daemon=True).start()
    drm("watch pipe --json")
    red, blue = spans_in(capsys.readouterr().out)
    assert (red[0], blue[0]) == ("red", "blue") and blue[2] >= 5.8


def test_jpegs_without_times_are_timed_as_they_come(serve, patient):
    Image.new("RGB", (48, 32), "red").save(jpeg := io.BytesIO(), "JPEG")
    head = f"--x\r\nContent-Type: image/jpeg\r\nContent-Length: {jpeg.tell()}\r\n\r\n"
    parts, seen = [head.encode() + jpeg.getvalue() + b"\r\n"] * 40, threading.Event()
    pieces = [*parts, lambda: seen.wait(30) and time.sleep(0.5), *parts]
    address = serve(pieces, headers=[("Content-Type", "multipart/x-mixed-replace;boundary=x")])
    times = []
    with pytest.raises(UserError, match="Lost"):
        for frame in live.LiveSource(address, threading.Event()).frames():
            times.append(frame.seconds)
            if len(times) == 35:
                seen.set()
    assert len(times) == 80 and np.diff(times).max() > 0.4


def test_the_clock_passes_over_falls_restarts_and_leaps():
    clock = live.SteadyClock(interval=0.1)
    stamps = [50, 50.1, 50.05, 50.2, 0, 0.1, 9000, 9000.1, 9030.1]
    arrivals = [0, 0.1, 0.2, 0.2, 1.2, 1.3, 1.3, 1.4, 31.4]
    expected = [0, 0.1, 0.1, 0.2, 1.2, 1.3, 1.4, 1.5, 31.5]
    assert list(map(clock.tell, stamps, arrivals)) == pytest.approx(expected)


def test_an_address_without_video_is_explained(drm, serve):
    with pytest.raises(SystemExit, match="Could not get video from http"):
        drm(f"watch {serve([b'<html>Sign in</html>'])}")


def test_the_default_is_the_first_camera(drm, tmp_path, monkeypatch):
    def busy(address, format, **_):
        opened.append((address, format))
        raise av.FFmpegError(16, "Device or resource busy")

    monkeypatch.setattr(watching, "CAMERAS", str(tmp_path / "video"))
    with pytest.raises(SystemExit, match=r"no camera at .*video2"):
        drm("watch 2")
    opened = []
    monkeypatch.setattr(Path, "is_char_device", lambda path: path.name == "video0")
    monkeypatch.setattr(av, "open", busy)
    with pytest.raises(SystemExit, match=r"busy.*not in use"):
        drm("watch")
    assert opened == [(str(tmp_path / "video0"), "v4l2")]

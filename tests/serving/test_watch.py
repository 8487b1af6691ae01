"""`drm watch` on files, and on streams that are served here on loopback."""

import io
import json
import os
import re
import shutil
import signal
import ssl
import subprocess
import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path
from types import SimpleNamespace

import av
import numpy as np
import pytest
from PIL import Image

from drm_tf.cli.main import main
from drm_tf.errors import UserError
from drm_tf.serving import connection, live, watching
from drm_tf.serving.opening import LiveSettings
from drm_tf.serving.stream import Stream
from tests.serving.stand_in import RATE, color_frames, write_colors

ONCE = LiveSettings(reconnect=0)


def broadcast(*stretches, kind="mpegts", **options):
    """In a piece for each frame."""
    pieces, buffer = [], io.BytesIO()
    options["flush_packets"] = "1"
    with av.open(buffer, "w", kind, container_options=options) as container:
        stream = container.add_stream("libx264", RATE, {"tune": "zerolatency", "g": "5"})
        stream.height, stream.width = 32, 48
        for frame in color_frames(*stretches):
            before = buffer.tell()
            container.mux(stream.encode(av.VideoFrame.from_ndarray(frame, "rgb24")))
            pieces.append(buffer.getvalue()[before:])
    return pieces


@pytest.fixture
def listen():
    """Starts a server with this handler, and gives its host and port."""
    servers = []

    def start(handler, certificate=None):
        servers.append(server := HTTPServer(("127.0.0.1", 0), handler))
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(certificate, certificate.with_suffix(".key"))
            server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        return f"127.0.0.1:{server.server_port}"

    yield start
    for server in servers:
        threading.Thread(target=server.shutdown, daemon=True).start()


@pytest.fixture
def serve(listen):
    """Gives an address for these pieces. A function among them is called in its turn.

    `later` has the pieces for each further connection. With none left, the server is unavailable.
    """

    def start(pieces, interval=0.0, headers=(), later=()):
        answers = iter([pieces, *later])

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                answer = next(answers, None)
                self.send_response(200 if answer else 503)
                for header in headers:
                    self.send_header(*header)
                self.end_headers()
                with suppress(ConnectionError):
                    for piece in answer or ():
                        piece() if callable(piece) else self.wfile.write(piece)
                        time.sleep(interval)

            def log_message(self, *_):
                pass

        return f"http://{listen(Handler)}/live"

    return start


class Files(SimpleHTTPRequestHandler):
    def do_GET(self):
        if not self.path.startswith("/moved/"):
            return super().do_GET()
        self.send_response(302 if self.path.endswith(".m3u8") else 404)
        self.send_header("Location", self.path.removeprefix("/moved"))
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture
def certificate(tmp_path):
    """Makes one that signs itself."""
    if not shutil.which("openssl"):
        pytest.skip("needs openssl on PATH")

    def make(name, host="IP:127.0.0.1"):
        command = (
            "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=camera "
            f"-keyout {name}.key -out {name}.pem -addext subjectAltName={host}"
        )
        subprocess.run(command.split(), cwd=tmp_path, check=True, capture_output=True)
        return tmp_path / f"{name}.pem"

    return make


def write_playlist(*segments, end="#EXT-X-ENDLIST"):
    entries = "".join(f"#EXTINF:1,\n{name}\n" for name in segments)
    Path("list.m3u8").write_text(f"#EXTM3U\n#EXT-X-TARGETDURATION:1\n{entries}{end}\n")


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
    use_clock(monkeypatch, clock)


def use_clock(monkeypatch, clock):
    for module in (live, connection):
        monkeypatch.setattr(module, "time", SimpleNamespace(monotonic=lambda: clock.now))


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
    with pytest.raises(UserError, match=r"Lost http://127.0.0.1:\d+ after 2.9 s"):
        source = watching.find_source(address, threading.Event(), ONCE)
        for event in watching.watch(source, recognizer.stream):
            events.append((event.label, event.start, event.end))
            started.set()
    assert was_told == [True]
    assert events == [("red", 0, None), ("red", 0, pytest.approx(2, abs=0.11))]


def test_a_slow_machine_drops_frames_and_keeps_the_times(drm, serve, slow_model, capsys):
    address = serve([b"".join(broadcast(("idle", 6), ("red", 8), ("idle", 6)))])
    with pytest.raises(SystemExit, match="Lost"):
        drm(f"watch {address} --json --reconnect 0")
    printed = capsys.readouterr()
    [(label, *times)] = spans_in(printed.out)
    assert (label, times) == ("red", pytest.approx([6, 14], abs=1.2))
    assert "falling behind" in printed.err and "frame(s) in all" in printed.err


def test_when_even_decoding_is_too_slow_it_goes_on_from_a_fresh_key_frame(serve, monkeypatch):
    clock, pieces, is_late = SimpleNamespace(now=0.0), broadcast(("red", 8)), threading.Event()
    use_clock(monkeypatch, clock)
    address = serve([b"".join(pieces[:43]), is_late.wait, b"".join(pieces[43:])])
    source, times = live.LiveSource(address, threading.Event(), ONCE), []
    with pytest.raises(UserError, match="Lost"):
        for frame in source.frames():
            times.append(round(frame.seconds, 3))
            if len(times) == 1:
                while source._connection.packets.qsize() < 40:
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
        drm(f"watch {serve([b''.join(broadcast(('red', 3))), done.wait])} --json --reconnect 0")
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
        for frame in live.LiveSource(address, threading.Event(), ONCE).frames():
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


def test_a_stream_that_drops_is_tried_again_and_the_outage_keeps_its_length(
    drm, serve, patient, capsys
):
    red, blue = (b"".join(broadcast((colour, 3))) for colour in ("red", "blue"))
    later = [None, [lambda: time.sleep(1)], [blue]]
    with pytest.raises(SystemExit, match=r"did not come back \(Server returned 5XX"):
        drm(f"watch {serve([red], later=later)}/secret?key=secret --json --reconnect 2")
    printed = capsys.readouterr()
    first, (label, start, end) = spans_in(printed.out)
    assert first == ("red", 0, 2.9) and (label, end - start) == ("blue", pytest.approx(2.9))
    assert 2.9 + 1.5 < start < 2.9 + 4
    assert f"Nothing is labelled from 2.9 to {start:.1f} s" in printed.err
    assert "secret" not in printed.err


def test_a_first_connection_is_not_tried_again(drm, serve):
    with pytest.raises(SystemExit, match="Could not get video"):
        drm(f"watch {serve(None, later=[broadcast(('red', 1))])}")


def test_an_outage_keeps_its_length_though_the_frame_before_it_comes_late():
    clock = live.SteadyClock(interval=0.1)
    stamps, arrivals = [7, 7.1, 7.2, 0, 0.1], [100, 100.1, 105.2, 105.2, 105.3]
    assert list(map(clock.tell, stamps, arrivals)) == pytest.approx([0, 0.1, 0.2, 5.2, 5.3])
    assert clock.tell(0.05, 108.3, is_new_clock=True) == pytest.approx(8.3)


@pytest.mark.parametrize("flags", ["frag_keyframe+empty_moov", "frag_keyframe"])
def test_live_fragmented_mp4_is_no_file(drm, serve, slow_model, capsys, flags):
    content = b"".join(broadcast(("red", 12), kind="mp4", movflags=flags))
    with pytest.raises(SystemExit, match="Lost"):
        drm(f"watch {serve([content])} --reconnect 0")
    assert "falling behind" in capsys.readouterr().err


def test_a_playlist_that_has_stalled_is_not_played_again(drm, listen, patient, monkeypatch, capsys):
    monkeypatch.setattr(live, "LOST_SECONDS", 1)
    Path("0.ts").write_bytes(b"".join(broadcast(("red", 3))))
    write_playlist("0.ts", end="")
    with pytest.raises(SystemExit, match="did not come back"):
        drm(f"watch http://{listen(Files)}/list.m3u8 --json --reconnect 0.5")
    assert [span[:2] for span in spans_in(capsys.readouterr().out)] == [("red", 0)]


@pytest.mark.parametrize("scheme", ["https", "rtsps", "rtmps", "rtmpts"])
def test_an_unknown_certificate_is_refused_before_any_password_is_sent(
    drm, listen, certificate, scheme
):
    heard = []
    own = certificate("camera")
    host = listen(lambda *request: heard.append(request[0].recv(99)), own)
    with pytest.raises(SystemExit, match=r"certificate.*--no-verify"):
        drm(f"watch {scheme}://me:secret@{host}/live/secret")
    assert not any(heard)
    flag = "--no-verify" if scheme == "rtmpts" else f"--certificate {own}"
    with pytest.raises(SystemExit, match="Could not get video"):
        drm(f"watch {scheme}://{host}/live/stream {flag}")
    assert any(heard)


def test_a_cameras_own_certificate_can_be_trusted(drm, listen, certificate, capsys, monkeypatch):
    own, misnamed = certificate("own"), certificate("other", "DNS:camera")
    address, other = (f"https://{listen(Files, each)}/a/clip.mp4" for each in (own, misnamed))
    for refused in (address, other):
        with pytest.raises(SystemExit, match="not trusted, or is for another name"):
            drm(f"watch {refused} --certificate {misnamed}")
    with pytest.raises(SystemExit, match="no certificate in a/clip"):
        drm(f"watch {address} --certificate a/clip.mp4")
    drm(f"watch {address} --certificate {own} --json")
    drm(f"watch {other} --no-verify --json")
    monkeypatch.setenv("SSL_CERT_FILE", str(own))
    drm(f"watch {address} --json")
    assert spans_in(capsys.readouterr().out) == [("red", 0, 1.9)] * 3


def test_a_playlists_segments_are_checked_too(drm, listen, certificate, capfd):
    own = certificate("own")
    host, stranger = listen(Files, own), listen(Files, certificate("stranger"))
    Path("0.ts").write_bytes(b"".join(broadcast(("red", 2))))
    write_playlist("0.ts")
    drm(f"watch https://{host}/moved/list.m3u8 --certificate {own} --json")
    assert spans_in(capfd.readouterr().out) == [("red", 0, 1.9)]
    write_playlist(*[f"https://{stranger}/0.ts?key=secret"] * 3)
    with pytest.raises(SystemExit, match="not trusted"):
        drm(f"watch https://{host}/list.m3u8 --certificate {own}")
    assert "secret" not in "".join(capfd.readouterr())


@pytest.mark.parametrize(
    "line",
    [
        "watch {}",
        "watch {} {}",
        "watch --delay={}",
        "watch a/clip.mp4 --model {}",
        "watch me:secret@127.0.0.1/live",
        "watch http:/127.0.0.1/secret",
        "watch 127.0.0.1:1/secret",
        "predict {}",
        "overlay {}",
        "{}",
    ],
)
def test_no_mistake_prints_a_password(drm, serve, capfd, line):
    address = serve(None).replace("//", "//me:secret@") + "/secret?key='secret\\#secret"
    words = line.replace("{}", address).split()
    with pytest.raises(SystemExit) as stopped:
        main([*words, *([] if "--model" in words else ["--model", "model"])])
    said = f"{stopped.value}{capfd.readouterr()}"
    assert "error" in said and not re.search("secret|me:", said)


class StalledCamera:
    """Stands in for what `av.open` gives: it has 1.9 s of frames, and then none."""

    def __init__(self, path):
        self.container, self.closed = av.open(path), threading.Event()
        self.streams, self.format = self.container.streams, self.container.format
        self.size = self.duration = None
        self.packets = (packet for packet in self.container.demux() if packet.size)

    def demux(self, _):
        yield from self.packets
        raise av.error.BlockingIOError(11, "Resource temporarily unavailable")

    def close(self):
        self.closed.set()


def test_a_camera_gets_its_size_and_rate_and_times_out(drm, patient, monkeypatch, capsys):
    def open_camera(address, format, options, **_):
        asked.append([options.get(name) for name in ("input_format", "video_size", "framerate")])
        if "input_format" in options:
            raise av.ArgumentError(22, "Invalid argument")
        return camera

    Path("red.ts").write_bytes(b"".join(broadcast(("red", 2))))
    asked, camera = [], StalledCamera("red.ts")
    monkeypatch.setattr(live, "LOST_SECONDS", 0.5)
    monkeypatch.setattr(Path, "is_char_device", lambda path: path.name == "video0")
    monkeypatch.setattr(av, "open", open_camera)
    with pytest.raises(SystemExit, match=r"after 1.9 s \(nothing came in time\).*plugged in"):
        drm("watch --camera-size 640x480 --camera-rate 15 --reconnect 0 --json")
    assert asked == [["mjpeg", "640x480", "15"], [None, "640x480", "15"]]
    printed = capsys.readouterr()
    assert spans_in(printed.out) == [("red", 0, 1.9)] and "48x32, at 10 frames" in printed.err
    assert camera.closed.wait(5)
    with pytest.raises(SystemExit, match="--camera-rate is for a camera"):
        drm("watch a/clip.mp4 --camera-rate 15")

"""Opening a camera, a pipe or an address with FFmpeg, which by itself trusts any certificate."""

import io
import ssl
import urllib.request
from contextlib import suppress
from dataclasses import dataclass
from http.client import HTTPException
from pathlib import Path

import av
import certifi
from av.container import InputContainer

from drm_tf.data.video.packets import DECODER_OPTIONS
from drm_tf.errors import UserError
from drm_tf.usage import option

OPENING_SECONDS, LOST_SECONDS = 10.0, 20.0
# By default FFmpeg studies a stream for five seconds before it gives a frame.
OPTIONS = {**DECODER_OPTIONS, "analyzeduration": "500000", "rtsp_flags": "prefer_tcp"}
WEB_PROTOCOLS = "http,https,httpproxy,tcp,tls,crypto,data"


@dataclass(frozen=True)
class LiveSettings:
    """How to reach a live source.

    Attributes:
        reconnect: For how many seconds a source that drops is tried again.
        certificate: A PEM file to trust in place of the usual authorities.
        verify: Whether certificates are checked at all.
        camera_size: A width and a height.
    """

    reconnect: float = 30.0
    certificate: Path | None = None
    verify: bool = True
    camera_size: tuple[int, int] | None = None
    camera_rate: float | None = None

    def __post_init__(self) -> None:
        if not self.reconnect >= 0:
            raise UserError(f"{option('--reconnect')} is {self.reconnect:g}. Give 0 s or more.")
        if self.camera_rate is not None and not 0 < self.camera_rate <= 1000:
            raise UserError(f"The camera's rate is {self.camera_rate:g}. Give one such as 30.")
        if self.certificate:
            try:
                ssl.create_default_context(cafile=self.certificate)
            except OSError:
                raise UserError(
                    f"There is no certificate in {self.certificate}. Give a PEM file, which "
                    "starts with -----BEGIN CERTIFICATE-----."
                ) from None

    @property
    def trusted(self) -> str:
        """PyAV's own TLS library looks for authorities only where Red Hat keeps them."""
        return str(self.certificate or ssl.get_default_verify_paths().cafile or certifi.where())


def open_camera(device: str, settings: LiveSettings) -> InputContainer:
    # A blocking read of a stalled camera would never return, and would keep the device busy.
    options = OPTIONS | {"fflags": "+nonblock"}
    if settings.camera_size:
        options["video_size"] = "{}x{}".format(*settings.camera_size)
    if settings.camera_rate:
        options["framerate"] = f"{settings.camera_rate:g}"
    # FFmpeg prefers raw frames, of which USB carries only a few a second in HD.
    with suppress(av.ArgumentError):
        return _open(device, options | {"input_format": "mjpeg"}, "v4l2")
    return _open(device, options, "v4l2")


def open_stream(address: str, settings: LiveSettings) -> InputContainer:
    """An address or a pipe."""
    if not settings.verify:
        return _open(address, OPTIONS | {"tls_verify": "0"})
    tls = {"tls_verify": "1", "ca_file": settings.trusted}
    if not address.lower().startswith(("http://", "https://")):
        return _open(address, OPTIONS | tls)
    others = ",".join(name for name in av.formats_available if name != "hls")
    with suppress(av.ArgumentError):
        return _open(address, OPTIONS | tls | {"format_whitelist": others})
    return _open_playlist(_after_redirects(address, settings), tls)


def _open_playlist(address: str, tls: dict[str, str]) -> InputContainer:
    """FFmpeg would fetch the segments of HLS, and each new playlist, without checking."""
    failures: list[av.FFmpegError] = []

    def fetch(url: str, flags: int, options: dict[str, str]) -> io.BytesIO:
        try:
            with _open(url, options | tls | {"protocol_whitelist": WEB_PROTOCOLS}, "data") as part:
                return io.BytesIO(b"".join(map(bytes, part.demux())))
        except av.FFmpegError as error:  # PyAV might print it, with the address.
            failures[:] = [error]
            return io.BytesIO()

    try:
        return av.open(
            address,
            format="hls",
            options=OPTIONS | {"http_persistent": "0"},
            metadata_errors="ignore",
            timeout=(OPENING_SECONDS, LOST_SECONDS),
            io_open=fetch,
        )
    except av.FFmpegError as error:
        raise (failures or [error])[0] from None


def _after_redirects(address: str, settings: LiveSettings) -> str:
    """A playlist's links count from where it really lies."""
    context = ssl.create_default_context(cafile=settings.trusted)
    if "@" not in address.split("/")[2]:  # urllib would take a password for part of the host.
        with (
            suppress(OSError, ValueError, HTTPException),
            urllib.request.urlopen(address, timeout=OPENING_SECONDS, context=context) as answer,
        ):
            return answer.url
    return address


def _open(address: str, options: dict[str, str], kind: str | None = None) -> InputContainer:
    timeout = OPENING_SECONDS, LOST_SECONDS
    return av.open(address, format=kind, options=options, metadata_errors="ignore", timeout=timeout)

import pytest

from drm_tf.addresses import shown


@pytest.mark.parametrize(
    ("address", "expected"),
    [
        ("rtsp://me:secret@camera.local:554/live", "rtsp://camera.local:554"),
        ("rtsp://camera/user=me&password=secret&channel=1.sdp", "rtsp://camera"),
        ("http://camera?pwd=secret", "http://camera"),
        ("https://me:se@cret@[::1]:8443#secret", "https://[::1]:8443"),
        ("http://10.0.0.2:81/live?user=me@home.org&pwd=secret", "http://10.0.0.2:81"),
        ("udp://@:1234?key=secret", "udp://:1234"),
        ("rtsp://me:1234/secret@camera/live", "rtsp://(address hidden)"),
        ("rtsp://me:se@cret?more@camera/live", "rtsp://(address hidden)"),
        ("rtsp://me:secret", "rtsp://(address hidden)"),
        ("rtmp://camera token=secret", "rtmp://(address hidden)"),
        ("me:secret@rtsp://camera", "(address hidden)"),
    ],
)
def test_only_the_scheme_the_host_and_the_port_are_shown(address, expected):
    assert shown(address) == expected

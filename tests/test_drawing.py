import numpy as np

from drm_tf import drawing


def test_the_tint_follows_the_mask():
    frame = np.full((1, 3, 3), 100, np.uint8)
    tinted = drawing.tint_mask(frame, np.array([[0, 0.5, 1]]))
    assert tinted.dtype == np.uint8
    assert tinted.tolist() == [[[100, 100, 100], [72, 143, 143], [45, 185, 185]]]


def test_hue_shows_direction_and_saturation_shows_speed():
    flow = np.array([[[0, 0], [4, 0], [40, 0], [-4, 0], [1, 0], [-2, 2 * np.sqrt(3)]]])
    white, red, cyan, pink, green = (
        [255] * 3,
        [255, 0, 0],
        [0, 255, 255],
        [255, 191, 191],
        [0, 255, 0],
    )
    assert drawing.flow_colors(flow, 4).tolist() == [[white, red, red, cyan, pink, green]]


def test_an_arrow_runs_along_the_motion_on_a_copy():
    frame = np.zeros((40, 40, 3), np.uint8)
    drawn = drawing.flow_arrows(frame, np.full((40, 40, 2), (12, 0)))
    rows, columns = np.nonzero(drawn[..., 0] > 127)
    assert (columns.min(), columns.max(), np.median(rows)) == (20, 32, 20)
    assert not frame.any()

import numpy as np
import pytest

from drm_tf.layers import Correlation
from drm_tf.layers.correlation import normalize_features

RANDOM = np.random.default_rng(0)


@pytest.mark.parametrize(("height", "width", "reach"), [(4, 8, 5), (16, 9, 5), (37, 5, 2)])
def test_each_channel_is_one_offsets_mean_product(height, width, reach):
    a, b = RANDOM.normal(size=(2, 2, height, width, 6)).astype("float32")
    padded = np.pad(b, [(0, 0), (reach, reach), (reach, reach), (0, 0)])
    offsets = range(2 * reach + 1)
    expected = [
        (a * padded[:, y : y + height, x : x + width]).mean(-1) for y in offsets for x in offsets
    ]
    np.testing.assert_allclose(Correlation(reach)([a, b]), np.stack(expected, -1), atol=1e-5)


def test_normalised_features_peak_at_one_on_the_true_shift():
    a = RANDOM.normal(5, 3, size=(1, 12, 12, 32)).astype("float32")
    b = np.roll(a, (-1, 2), axis=(1, 2))
    at_centre = Correlation(5)([normalize_features(a), normalize_features(b)]).numpy()[0, 6, 6]
    assert at_centre.argmax() == (-1 + 5) * 11 + (2 + 5)
    assert at_centre.max() == pytest.approx(1, abs=1e-4)

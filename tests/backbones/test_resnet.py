import huggingface_hub
import numpy as np
import pytest

from drm_tf.backbones.resnet import TIMM_RESNET18, ResNet
from drm_tf.errors import UserError
from drm_tf.layers.maps import any_map

# From timm 1.0.32 on PyTorch 2.13, with features_only=True. For each stride: the map's mean, and
# the largest channel of its first and of its last cell, where a wrong padding shows.
TIMM = {
    "resnet50": [
        [0.35049, 1.6809, 1.4894],
        [0.22777, 2.66753, 1.38364],
        [0.13189, 2.85757, 2.7471],
        [0.05728, 1.19102, 1.83088],
        [0.94097, 9.83324, 10.03438],
    ],
    "resnet18": [
        [1.65546, 5.77557, 11.10013],
        [2.92166, 15.83984, 14.04333],
        [1.78412, 12.77552, 14.23946],
        [1.11028, 7.681, 10.64266],
        [0.25047, 4.42913, 7.02649],
    ],
}


def load(architecture, weights="imagenet"):
    resnet = ResNet(architecture)
    resnet.build(any_map(3))
    resnet.load_pretrained(weights)
    return resnet


def maps_of_a_pattern(resnet):
    y, x, channel = np.ogrid[:64, :96, :3]
    image = (7 * x + 11 * y + 53 * channel + x * y) % 256
    return [each.numpy()[0] for each in resnet(image[None]).values()]


@pytest.mark.parametrize("architecture", TIMM)
def test_it_gives_timms_values(architecture):
    maps = maps_of_a_pattern(load(architecture))
    found = [[each.mean(), each[0, 0].max(), each[-1, -1].max()] for each in maps]
    np.testing.assert_allclose(found, TIMM[architecture], rtol=1e-3)


def test_a_local_file_serves_only_its_own_architecture():
    file = str(TIMM_RESNET18.download())
    deepest = maps_of_a_pattern(load("resnet18", file))[-1]
    assert deepest.mean() == pytest.approx(TIMM["resnet18"][-1][0], rel=1e-3)
    with pytest.raises(UserError, match="not a safetensors file of timm/resnet50"):
        load("resnet50", file)


def test_weights_that_cannot_be_had_stop_the_run(monkeypatch):
    def offline(*arguments, **options):
        raise ConnectionError("no network")

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", offline)
    with pytest.raises(UserError, match=r"Could not download .*no network.*backbone\.weights"):
        load("resnet18")

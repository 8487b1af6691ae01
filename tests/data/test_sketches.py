import cv2
import numpy as np
import pytest

from drm_tf.data.preparation import jpeg_thumbnails
from drm_tf.data.sampling import Sampling
from drm_tf.data.sketches import SketchIndex, matches, sketch
from drm_tf.data.storage import encode_frame, to_stored_size
from drm_tf.data.video import read_frames
from tests.stand_ins import RATE, take, write_video

DEFAULT = Sampling()


def of(frames, sampling=DEFAULT, rate=RATE):
    chosen, samplings = np.unique(sampling.indices(len(frames)), return_inverse=True)
    jpegs = [encode_frame(to_stored_size(frames[number])).numpy() for number in chosen]
    return sketch(jpeg_thumbnails(jpegs), samplings, sampling, len(frames), len(frames) / rate)


@pytest.fixture(scope="module")
def takes():
    return [of(take(seed)) for seed in range(30)]


def test_takes_in_one_still_scene_are_not_copies(takes):
    assert matches(takes) == [] and max(map(len, takes)) < 1300


def test_a_copy_is_known_whatever_was_done_to_it(takes, tmp_path):
    small = [cv2.resize(frame, (48, 24), interpolation=cv2.INTER_AREA) for frame in take(0)]
    encoded = write_video(tmp_path / "small.mp4", small, codec="libx264", crf=26)
    copies = [
        of([frame.image for frame in read_frames(encoded)]),
        of(take(1, 41)[1:]),
        of(take(2)[3:-4]),
        of(take(3), Sampling(1)),
        of(take(4), Sampling(2, max_step=1)),
        of(take(5, 52)[12:]),
        of(take(6, 120)),
        of(take(7), rate=30),
        of(take(8)[::2], rate=RATE / 2),
        of((take(9) * 0.8 + 30).astype(np.uint8)),
    ]
    assert matches(copies, SketchIndex(takes)) == [(number, number) for number in range(10)]
    assert matches(takes + copies) == [(number, 30 + number) for number in range(10)]


def test_the_same_motion_in_another_scene_is_not_a_copy():
    moving = take(0) > 200
    assert matches([of(np.where(moving, 240, take(0, scene=n)[0])) for n in range(3)]) == []


def test_where_nothing_moves_only_the_very_same_clip_matches():
    noise = np.random.default_rng(0).integers(0, 9, (2, 20, 32, 64, 3), dtype=np.uint8)
    first, second = (of(take(0)[0] + each) for each in noise)
    blanks = [of(np.full((2, 8, 8, 3), level, np.uint8)) for level in (0, 90)]
    assert matches([first, second, *blanks, first]) == [(0, 4)]
    assert matches([], SketchIndex([first])) == matches([first], SketchIndex([])) == []


def test_generated_clips_match_only_themselves(records):
    found = list(map(records.sketch, records.clips))
    assert matches(found) == []
    assert matches(found[5:7], SketchIndex(found)) == [(0, 5), (1, 6)]

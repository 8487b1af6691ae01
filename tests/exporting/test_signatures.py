"""The signatures for JPEGs and for streams, on the paper's model, tiny and untrained."""

import base64
import json
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from PIL import Image

from drm_tf.data.storage import decode_frame, encode_frame
from drm_tf.runs.run import describe_run
from drm_tf.runs.signatures import prepared, signatures_of
from drm_tf.serving.recognizer import Recognizer
from tests.serving.stand_in import CLASSES, put_card
from tests.stand_ins import clip_frames
from tests.tiny import ROOT, tiny_model, tiny_settings


@pytest.fixture(scope="module")
def model():
    return tiny_model()


@pytest.fixture(scope="module")
def run(records):
    return describe_run(
        tiny_settings(), None, 0, replace(records.description, classes=CLASSES), None
    )


@pytest.fixture(scope="module")
def exported(model, run, tmp_path_factory):
    version = tmp_path_factory.mktemp("export") / "1"
    module, signatures = signatures_of(model, run)
    tf.saved_model.save(module, str(version), signatures)
    put_card(version)
    return Recognizer(version).model


def test_jpegs_of_any_size_get_the_answer_of_their_pixels(exported):
    clips = [clip_frames(0, 20), 255 - clip_frames(1, 20).repeat(7, 1).repeat(3, 2)]
    jpegs = [[encode_frame(frame).numpy() for frame in clip] for clip in clips]
    found = exported._call("serving_jpegs", jpegs=jpegs)
    assert np.ptp(found["probabilities"], axis=0).max() > 1e-4
    for number, clip in enumerate(jpegs):
        expected = exported._call("serving_default", frames=np.array([[*map(decode_frame, clip)]]))
        np.testing.assert_allclose(
            found["probabilities"][number], expected["probabilities"][0], atol=1e-5
        )
        assert found["label"][number] == expected["label"][0]


def test_the_request_in_the_docs_fits_the_signature(exported, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("frames").mkdir()
    for number, frame in enumerate(clip_frames(0, 20)):
        Image.fromarray(frame).save(f"frames/{number:02}.jpg")
    page = (ROOT / "docs/export.md").read_text(encoding="utf-8")
    exec(re.search(r"```python\n(import base64.*?)```", page, re.S)[1], {})
    request = json.loads(Path("request.json").read_text())
    jpegs = [[base64.b64decode(each["b64"]) for each in clip] for clip in request["instances"]]
    answer = exported._call(request["signature_name"], jpegs=jpegs)
    assert answer["probabilities"].sum() == pytest.approx(1)
    assert answer["label"][0].decode() == CLASSES[answer["probabilities"].argmax()]


def test_an_oversized_jpeg_is_refused(exported):
    wide = encode_frame(np.zeros((8, 10_001, 3), np.uint8)).numpy()
    with pytest.raises(tf.errors.InvalidArgumentError, match="Scale it down"):
        exported._call("serving_jpegs", jpegs=[[wide] * 20])


def test_the_state_stands_in_for_the_frame_that_two_calls_share(model, run, exported, monkeypatch):
    monkeypatch.setattr(exported, "_suffix", "")
    frames = clip_frames(0, 8)
    found = model.encode({"frames": prepared(frames, run)[None]})
    expected = np.concatenate([found[name][0] for name in model.head.sizes], axis=-1)
    parts, state = [], None
    for batch in np.split(frames, [4, 5]):
        features, state = exported.extract_next(batch, state)
        parts.append(features)
    assert state.dtype == np.float32
    np.testing.assert_allclose(np.concatenate(parts), expected, atol=1e-4)
    np.testing.assert_allclose(exported.extract(frames), expected, atol=1e-4)

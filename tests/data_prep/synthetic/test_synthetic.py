from itertools import pairwise

import cv2
import numpy as np
import pytest

from data_prep import synthetic
from data_prep.synthetic.actions import ACTIONS
from data_prep.synthetic.filming import View
from data_prep.synthetic.movement import Joint, Person, perform

TIMES = np.arange(40) / 10


def decode(path):
    capture = cv2.VideoCapture(str(path))
    assert capture.get(cv2.CAP_PROP_FPS) == 10
    frames = []
    while (read := capture.read())[0]:
        frames.append(read[1])
    return np.array(frames, np.int16)


def written_at(folder):
    return {path: path.stat().st_mtime_ns for path in folder.glob("*/*")}


@pytest.fixture(scope="module")
def clips(tmp_path_factory):
    written = synthetic.generate(tmp_path_factory.mktemp("clips"), 1, 1, seed=0, second_view=True)
    return {clip.label: clip for clip in written}


def test_a_take_has_every_class_at_one_length(clips):
    assert tuple(clips) == synthetic.CLASSES
    for label, clip in clips.items():
        assert (clip.subject, clip.video.parts[-2:]) == ("s01", (label, "s01_1.mp4"))
        assert decode(clip.video).shape == (40, 160, 320, 3)
        assert 0.15 < np.load(clip.truth)["masks"].mean() < 0.25


@pytest.mark.parametrize("label", ["nod", "shake", "tilt", "turn_with_point"])
def test_the_true_poses_map_each_frame_onto_the_one_before(clips, label):
    frames, truth = decode(clips[label].video), np.load(clips[label].truth)
    poses, masks = truth["camera_poses"], truth["masks"]
    warped_errors, still_errors = [], []
    for before, now in pairwise(range(0, 40, 2)):
        to_before = cv2.invertAffineTransform(poses[before]) @ np.vstack([poses[now], [0, 0, 1]])
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        rebuilt = cv2.warpAffine(frames[before], to_before, (320, 160), flags=flags)
        scene = ~(masks[now] | masks[before]) & np.pad(np.ones((100, 260), bool), 30)
        warped_errors.append(np.abs(rebuilt - frames[now])[scene].mean())
        still_errors.append(np.abs(frames[before] - frames[now])[scene].mean())
    assert np.mean(warped_errors) < np.mean(still_errors) / 4


def test_the_mask_is_where_the_figure_hides_the_scene():
    view = View.draw(Person.WEARER, seed=0, subject=1, take=1)
    view.scene[:] = 0
    random = np.random.default_rng(0)
    moment = perform(ACTIONS["wave"](random), TIMES, random)[20]
    painted, mask = view.frame(moment).any(axis=-1), view.mask(moment)
    assert painted[mask].all()
    assert mask.sum() > 0.9 * painted.sum()


def test_the_second_view_swaps_the_roles(clips):
    def scene_change(path):
        return np.abs(np.diff(decode(path)[:, :, :60], axis=0)).mean()

    assert scene_change(clips["nod"].video) > 1.5 * scene_change(clips["nod"].second_video)


@pytest.mark.parametrize(
    ("label", "relation"), [("turn_with_point", 1), ("turn_against_point", -1)]
)
def test_only_the_relation_tells_the_turns_apart(label, relation):
    view = View.draw(Person.WEARER, seed=0, subject=1, take=1)
    turns = []
    for seed in range(60):
        random = np.random.default_rng(seed)
        postures = perform(ACTIONS[label](random), TIMES, random)
        mask = view.mask(postures[20])
        columns, torso = np.flatnonzero(mask.any(axis=0)), np.flatnonzero(mask[-1]).mean()
        assert columns[0] > 0 and columns[-1] < 319
        turn = np.sign(view.camera_pose(postures[20]) - view.camera_pose(postures[0]))[0, 2]
        assert turn == relation * np.sign(columns.mean() - torso)
        turns.append(turn)
    assert abs(np.mean(turns)) < 0.3


def test_one_persons_timing_says_little_about_who_moved_first():
    def nod_times(label):
        """`[clip, person]`"""
        clips = [ACTIONS[label](np.random.default_rng(seed)) for seed in range(3000)]
        nods = [{g.person: g.start for g in clip if g.joint == Joint.NOD} for clip in clips]
        return np.array([[nod[person] for person in Person] for nod in nods])

    leading, following = nod_times("wearer_first"), nod_times("partner_first")
    assert (np.diff(leading) > 0).all() and (np.diff(following) < 0).all()
    cuts = np.linspace(0, 4, 41)[:, None]
    accuracies = ((leading[:, 0] < cuts).mean(1) + (following[:, 0] >= cuts).mean(1)) / 2
    assert accuracies.max() < 0.76


def test_a_rerun_writes_only_what_is_missing_or_from_another_seed(tmp_path):
    clip, *_ = synthetic.generate(tmp_path, 1, 1, seed=0, second_view=False)
    video, before = clip.video.read_bytes(), written_at(tmp_path)
    clip.video.unlink()
    synthetic.generate(tmp_path, 1, 1, seed=0, second_view=False)
    after = written_at(tmp_path)
    assert {path for path in after if after[path] != before[path]} == {clip.video, clip.truth}
    assert clip.video.read_bytes() == video

    synthetic.generate(tmp_path, 1, 1, seed=1, second_view=False)
    assert clip.video.read_bytes() != video


def test_a_recording_moves_during_its_spans_and_rests_between_them(tmp_path):
    spans = synthetic.write_recording(tmp_path / "long.mp4", subject=1)
    assert {span.label for span in spans} == set(synthetic.CLASSES) - {synthetic.BACKGROUND}
    assert all(later.start - earlier.end >= 3 for earlier, later in pairwise(spans))
    change = np.abs(np.diff(decode(tmp_path / "long.mp4")[:, ::4, ::4], axis=0)).mean((1, 2, 3))
    assert len(change) > 10 * spans[-1].end
    shake = next(span for span in spans if span.label == "shake")
    start, end = round(10 * shake.start), round(10 * shake.end)
    assert change[start:end].mean() > 1.5 * change[start - 30 : start].mean()

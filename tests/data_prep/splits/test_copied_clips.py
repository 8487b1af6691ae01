import shutil

import pytest

from data_prep.build import build
from data_prep.clips import Request
from drm_tf.data.sampling import Sampling
from drm_tf.errors import UserError
from tests.stand_ins import take, write_masks, write_video

ONE = Sampling(1)


@pytest.fixture
def prepare(tmp_path):
    """Builds from a list about `0.avi` to `5.avi`, and `0c.mp4` to `5c.mp4`, their lossy copies."""
    for seed in range(6):
        write_video(tmp_path / f"{seed}.avi", take(seed, 60))
        write_video(tmp_path / f"{seed}c.mp4", take(seed, 60)[1:], codec="libx264")
        for name in (f"{seed}", f"{seed}c"):
            write_masks(tmp_path / "masks" / name, 60)

    def prepare(header, rows, **options):
        (tmp_path / "clips.csv").write_text("\n".join([header, *rows]))
        request = Request("custom", tmp_path / "clips.csv", masks=tmp_path / "masks")
        return build(request, tmp_path / "records", ONE, **options)

    return prepare


def sides(description):
    return [
        side for fold in (*description.folds, description.final) for side in vars(fold).values()
    ]


@pytest.mark.parametrize("column", ["remark", "subject"])
def test_copies_stay_on_one_side_of_every_split(prepare, column):
    rows = [f"{n}{end},{'xy'[n % 2]},p{n}{end}" for n in range(6) for end in (".avi", "c.mp4")]
    description = prepare(f"path,label,{column}", rows)
    for side in sides(description):
        assert {f"{id_}c" for id_ in side if "c" not in id_} == {id_ for id_ in side if "c" in id_}
    assert description.notes[0].startswith("6 pair(s) of clips look like copies")


@pytest.mark.parametrize("side", ["test", "val"])
def test_a_users_split_that_parts_copies_is_refused_until_overruled(prepare, side):
    rows = ["0.avi,x,train", "1.avi,y,train", "2.avi,y,val", "3.avi,y,test", f"0c.mp4,x,{side}"]
    with pytest.raises(UserError, match=r"row 2 .* row 6 .* look alike \(--distinct 0 0c\)"):
        prepare("path,label,split", rows)
    with pytest.raises(UserError, match="no usable clip has that id"):
        prepare("path,label,split", rows, distinct=[("0", "0c.mp4")])
    assert "declared distinct" in prepare("path,label,split", rows, distinct=[("0c", "0")]).notes[0]


@pytest.mark.parametrize("starts", [(0, 0.5, 2, 2.5, 4, 4.5), (0, 0.8, 1.6, 2.4, 3.2, 4, 4.8)])
def test_cuts_that_overlap_are_never_parted_by_validation(prepare, starts):
    rows = [f"{n}.avi,{'xy'[s > 2]},{s},{s + 1}" for n in range(2) for s in starts]
    description = prepare("path,label,start,end", rows)
    clips = {clip.id: clip for clip in description.clips}
    for fold in description.folds:
        train, validation = (
            [clips[id_].start for id_ in ids] for ids in (fold.train, fold.validation)
        )
        assert min(abs(one - other) for one in train for other in validation) >= 1


def test_a_benchmarks_own_folds_get_a_note(tmp_path):
    for sequence in range(1, 6):
        write_video(tmp_path / "ut" / f"0_{sequence}_{sequence}.avi", take(sequence))
        write_masks(tmp_path / "masks" / f"0_{sequence}_{sequence}", 40)
    shutil.copy(tmp_path / "ut/0_1_1.avi", tmp_path / "ut/0_2_2.avi")
    description = build(
        Request("ut", tmp_path / "ut", masks=tmp_path / "masks"), tmp_path / "r", ONE
    )
    assert "benchmark's own split: 0_1_1.avi and 0_2_2.avi" in description.notes[2]
    assert [fold.test for fold in description.folds[:2]] == [("0_1_1",), ("0_2_2",)]

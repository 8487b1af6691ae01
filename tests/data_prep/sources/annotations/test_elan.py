import pytest

from drm_tf.errors import UserError
from tests.data_prep.sources.annotations.samples import ACTS, SPANS, eaf, rows


def document(slots, tiers, link="a.mp4"):
    """`tiers` maps a name and its parent to annotations: two slots, or else a reference."""

    def element(value, *refs):
        if refs[0] in slots:
            tag, names = "ALIGNABLE_ANNOTATION", ("TIME_SLOT_REF1", "TIME_SLOT_REF2")
        else:
            tag, names = "REF_ANNOTATION", ("ANNOTATION_REF", "PREVIOUS_ANNOTATION")
        links = " ".join(f'{name}="{ref}"' for name, ref in zip(names, refs, strict=False))
        inner = f"<ANNOTATION_VALUE>{value}</ANNOTATION_VALUE>"
        return f'<ANNOTATION><{tag} ANNOTATION_ID="{value}" {links}>{inner}</{tag}></ANNOTATION>'

    text = f'<HEADER><MEDIA_DESCRIPTOR MEDIA_URL="file:///x/{link}"/></HEADER><TIME_ORDER>'
    for name, ms in slots.items():
        value = "" if ms is None else f'TIME_VALUE="{ms}"'
        text += f'<TIME_SLOT TIME_SLOT_ID="{name}" {value}/>'
    text += "</TIME_ORDER>"
    for (name, parent), annotations in tiers.items():
        text += f'<TIER TIER_ID="{name}"' + (f' PARENT_REF="{parent}">' if parent else ">")
        text += "".join(element(*each) for each in annotations) + "</TIER>"
    return f"<ANNOTATION_DOCUMENT>{text}</ANNOTATION_DOCUMENT>"


def spans(path, tier):
    return [row[1:] for row in rows(path, tier=[tier])]


def test_symbolic_subdivisions_share_their_parent_in_their_own_order(put):
    tiers = {
        ("unit", None): [("g", "1", "2")],
        ("phase", "unit"): [("c", "g", "b"), ("a", "g"), ("b", "g", "a")],
        ("gloss", "phase"): [("note", "b")],
        ("part", "phase"): [("x", "c"), ("y", "c", "x")],
    }
    path = put("a.eaf", document({"1": 3000, "2": 6000}, tiers))
    assert spans(path, "phase") == [("a", 3, 4), ("b", 4, 5), ("c", 5, 6)]
    assert spans(path, "gloss") == [("note", 4, 5)]
    assert spans(path, "part") == [("x", 5, 5.5), ("y", 5.5, 6)]


def test_unaligned_slots_are_spaced_along_their_own_tier_from_the_top_down(put):
    slots = {"1": 0, "other": 500, **dict.fromkeys("2345"), "6": 9000, "7": 12_000}
    tiers = {
        ("part", "act"): [("x", "1", "2"), ("y", "2", "3"), ("z", "3", "4")],
        ("gloss", "act"): [("note", "b")],
        ("act", "bout"): [("b", "4", "5"), ("a", "1", "4"), ("c", "5", "6"), ("d", "6", "7")],
        ("bout", None): [("g", "1", "7")],
    }
    path = put("a.eaf", document(slots, tiers))
    assert spans(path, "act") == [("a", 0, 3), ("b", 3, 6), ("c", 6, 9), ("d", 9, 12)]
    assert spans(path, "part") == [("x", 0, 1), ("y", 1, 2), ("z", 2, 3)]
    assert spans(path, "gloss") == [("note", 3, 6)]


def test_slots_that_lead_nowhere_get_no_time(put):
    acts = [("a", "1", "2"), ("b", "2", "3"), ("c", "3", "4"), ("d", "4", "3")]
    path = put("a.eaf", document({"1": 0, "2": 1000, "3": None, "4": None}, {("act", None): acts}))
    assert spans(path, "act") == [("a", 0, 1)]


def test_a_file_that_links_itself_takes_the_video_of_its_name(put, film):
    path = put("day 1.eaf", eaf(ACTS, "day 1.eaf"))
    with pytest.raises(UserError, match="links no video"):
        rows(path)
    film("day 1.mov", "a.mp4")
    assert rows(path)[0] == ("day 1.mov", "wave", 1, 2)
    assert rows(put("b.eaf", eaf(ACTS, "b.eaf", "a.mp4"))) == SPANS

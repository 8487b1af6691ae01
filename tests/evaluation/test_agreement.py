import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx
from sklearn.metrics import cohen_kappa_score

from drm_tf.data.recordings import LabelledSpan, Recording
from drm_tf.evaluation.agreement import Confusion, Disagreement, measure_agreement
from drm_tf.evaluation.timelines import score_timelines, with_kappas_of_tiers

NAMES = {"w": "wave", "h": "hug"}


def coded(letters, name="a"):
    """A letter for each second: a class, `.` for background, or a space where nobody coded."""
    spans = []
    for second, letter in enumerate(letters):
        if letter in NAMES:
            start = spans.pop().start if second and letters[second - 1] == letter else second
            spans.append(LabelledSpan(start, second + 1, NAMES[letter]))
    times = [(second, second + 1) for second, letter in enumerate(letters) if letter != " "]
    return Recording.coded_in(name, spans, times)


def agreement(*pairs):
    twice = [(coded(one, str(n)), coded(other, str(n))) for n, (one, other) in enumerate(pairs)]
    return measure_agreement({"acts": twice})


@pytest.mark.filterwarnings("ignore")
@given(
    st.lists(st.tuples(*[st.text("wh. ", min_size=12, max_size=12)] * 2), min_size=1, max_size=2)
)
def test_kappa_is_scikit_learns_over_the_time_that_both_coded(pairs):
    seconds = [both for pair in pairs for both in zip(*pair, strict=True) if " " not in both]
    found = agreement(*pairs)
    if not seconds:
        assert found is None
        return
    first, second = np.transpose(seconds)
    assert found.seconds == len(seconds)
    assert np.array(found.kappa, float) == approx(cohen_kappa_score(first, second), nan_ok=True)
    if "wave" in found.by_class:
        expected = cohen_kappa_score(first == "w", second == "w")
        assert np.array(found.by_class["wave"].kappa, float) == approx(expected, nan_ok=True)


def test_kappa_falls_below_zero_in_both_scorers():
    first, second = coded("ww..w."), coded("..ww.w")
    assert score_timelines([(first, second.spans)], ["wave"], "background").kappa == approx(-1)
    assert agreement(("ww..w.", "..ww.w")).kappa == approx(-1)


def test_spans_confusions_and_the_longest_disagreements():
    found = agreement((".wwww..hhh..w", "..www..www..."), ("hh..", "hh.."))
    assert (found.first_spans, found.second_spans, found.f1_at_50) == (4, 3, approx(4 / 7))
    assert (found.onset_error, found.by_class["wave"].onset_error) == (0.5, 1)
    assert found.confusions == (
        Confusion("acts", "hug", "wave", 3),
        Confusion("acts", "wave", "background", 2),
    )
    assert found.disagreements[0] == Disagreement("0", "acts", 7, 10, "hug", "wave")
    assert len(found.disagreements) == 3 and found.kappa_interval is None
    assert "3.0 s  0 at 00:00:07.000  hug against wave" in str(found)


def test_tiers_that_agree_only_by_chance_pool_to_nothing():
    pair = coded("wwhh"), coded("whwh")
    assert measure_agreement({"parent": [pair], "child": [pair]}).kappa == approx(0)

    def named(recording, tier):
        spans = [LabelledSpan(s.start, s.end, f"{tier}: {s.label}") for s in recording.spans]
        return Recording("a", tuple(spans), 0, 4)

    pairs = [(named(pair[0], tier), named(pair[1], tier).spans) for tier in "pc"]
    classes = [f"{tier}: {name}" for tier in "pc" for name in NAMES.values()]
    own = score_timelines([(pair[0], pair[1].spans)], list(NAMES.values()), "idle")
    pooled = with_kappas_of_tiers(score_timelines(pairs, classes, "idle"), {"p": own, "c": own})
    assert (pooled.kappa, pooled.by_class["p: wave"].kappa) == approx((0, 0))


def test_an_interval_narrows_with_more_recordings_and_not_with_longer_ones():
    def width(copies, length):
        pairs = [("ww.." * length, "ww.." * length), ("ww.." * length, "w.w." * length)]
        found = agreement(*pairs * copies)
        low, high = found.kappa_interval
        assert low < found.kappa == 0.5 < high
        assert found.f1_at_50_interval[0] < found.f1_at_50 < found.f1_at_50_interval[1]
        return high - low

    assert width(4, 1) == approx(width(4, 10))
    # A mean of 40 kappas that are each 0 or 1.
    assert width(20, 1) == approx(2 * 2.02 * 0.5 / 39**0.5, abs=0.04)

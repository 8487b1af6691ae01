"""Where a study has two coders of some recordings: a held-out model's agreement beside theirs."""

from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from data_prep.accounts import as_accounts
from data_prep.clips import Request
from data_prep.label_files import read_label_files
from drm_tf.data import intervals
from drm_tf.data.accounts import Account
from drm_tf.data.recordings import UNNAMED_TIER, Recording, Tier
from drm_tf.errors import UserError
from drm_tf.evaluation.agreement import CodersAndModel, measure_agreement
from drm_tf.evaluation.summary import Tested
from drm_tf.progress import silenced


def coders_and_model(
    tests: Tested, request: Request, videos: Mapping[str, Path]
) -> CodersAndModel | None:
    """All three agreements are over the same time: what both coded, and the model was tested on.

    Args:
        request: How the labels were read. Its `coding` names the first coder.
        videos: Each tested recording's, by its name.
    """
    tiers = tests.tiers or (Tier(UNNAMED_TIER, tests.classes, UNNAMED_TIER),)
    by_video: dict[Path, list[Account]] = defaultdict(list)
    with suppress(UserError, OSError), silenced():  # The labels may have moved since.
        codings = read_label_files(replace(request, with_corrections=False), skip_bad=True)
        chosen = {each.coding for each in codings.named(request.coding).videos}
        [accounts] = as_accounts([codings], request, tiers, tests.background)
        for each in sorted(accounts, key=lambda each: each.coder not in chosen):
            by_video[each.video.resolve()].append(each)
    # The first coder's, the second's and the model's.
    threes: dict[str, list[list[Recording]]] = defaultdict(list)
    for tier in tiers:
        for result in tests.results:
            for truth, found in result.tiers.get(tier.name, result).timelines:
                coders = by_video[videos[truth.name].resolve()]
                two = [each.tiers[tier.name] for each in coders if tier.name in each.tiers][:2]
                if len(two) == 2 and (tier.name in result.tiers or not result.tiers):
                    shared = intervals.within(truth.coded, two[0].coded)
                    shared = intervals.within(shared, two[1].coded)
                    spans = two[0].spans, two[1].spans, found
                    threes[tier.name] += [
                        [Recording.coded_in(truth.name, s, shared) for s in spans]
                    ]
    coders_agree, with_first, with_second = (
        measure_agreement({tier: [(e[one], e[other]) for e in own] for tier, own in threes.items()})
        for one, other in ((0, 1), (0, 2), (1, 2))
    )
    if not (coders_agree and with_first and with_second):
        return None
    return CodersAndModel(coders_agree, with_first, with_second)

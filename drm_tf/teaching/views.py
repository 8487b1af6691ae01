"""A study as its page shows it, in plain values."""

from collections import Counter
from pathlib import Path
from typing import Any

from data_prep.sources.recordings import BACKGROUND
from drm_tf.data.recordings import ANSWER_SECONDS
from drm_tf.serving.outputs.ribbons import Palette, ribbons
from drm_tf.teaching.study import Study


def state(study: Study) -> dict[str, Any]:
    labels, analysis, learnt = study.labels, study.analysis, study.learnt
    palette, tiers = Palette(labels.tiers, BACKGROUND), []
    for tier in labels.tiers:
        usable = (video for video in analysis.videos if not video.problem)
        truths = (labels.truth(video, tier.name).without_answers() for video in usable)
        spans = Counter(span.label for truth in truths for span in truth.spans)
        answers = Counter(
            each.label for each in labels.taught.all_answers if each.tier == tier.name
        )
        classes = [
            palette.classes[palette.number(tier.name, name)]
            | {"answers": answers[name], "spans": spans[name]}
            for name in tier.classes
        ]
        accuracy = learnt.accuracy.get(tier.name) if learnt else None
        tiers.append({"name": tier.name, "classes": classes, "accuracy": accuracy})
    videos = [
        {
            "name": video.name,
            "seconds": video.seconds,
            "analysed": min(video.analysed_seconds, video.seconds),
            "is_ready": video.steps is not None,
            "problem": video.problem,
        }
        for video in analysis.videos
    ]
    return {
        "tiers": tiers,
        "videos": videos,
        "answers": len(labels.taught.all_answers),
        "problems": [*labels.problems, *([str(analysis.error)] if analysis.error else [])],
        "is_analysing": analysis.is_running,
        "is_preparing": analysis.is_running and not analysis.extractor,
        "is_learning": study.is_behind,
        "can_ask": learnt is not None,
        "has_model": bool(learnt and learnt.models),
        # These change with her labels, and with the model.
        "lines": len(labels.lines),
        "learnt": learnt and f"{len(learnt.labels.lines)} {len(learnt.videos)}",
    }


def recording(study: Study, path: Path, refit: bool) -> dict[str, Any]:
    """Without `refit`, it has the last guesses that were made of this video, if any, at once."""
    video, timeline = study.video(path), study.timeline(path, wait=False) if refit else None
    labels = study.labels
    timeline = timeline or study.last_timeline(path)
    tiers = {tier.name: tier for tier in labels.tiers}
    if timeline and any(tiers.get(name) != own.tier for name, own in timeline.tiers.items()):
        timeline = None  # Its classes have changed since.
    palette = Palette(labels.tiers, BACKGROUND)
    people = {name: labels.truth(video, name).without_answers() for name in tiers}
    data = ribbons(palette, video.seconds, timeline, people)
    data["annotated"] += [
        {
            "start": each.seconds - ANSWER_SECONDS / 2,
            "end": each.seconds + ANSWER_SECONDS / 2,
            "tier": palette.tiers.index(name),
            "label": palette.number(name, each.label),
            "isAnswer": True,
        }
        for name in tiers
        for each in labels.answers(video, name)
        if each.label
    ]
    for each in (own for own in palette.classes if own["idle"]):
        each["name"] = each["name"].removesuffix(BACKGROUND) + "Nothing"
    return data | {"origin": "yours"}

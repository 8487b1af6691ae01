"""`drm evaluate --model`: a model's scores on labelled video, as `predict` would label it."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from pathlib import Path

import numpy as np

from data_prep.listing import ListedClip, Listing
from drm_tf.data.recordings import PIECE_STEPS, LabelledSpan, Recording, classes_of_all, labels_at
from drm_tf.data.video import Span, VideoError
from drm_tf.errors import UserError, problems_found
from drm_tf.evaluation.mistakes import strip
from drm_tf.evaluation.pooling import pooled
from drm_tf.evaluation.summary import Tested
from drm_tf.progress import progress_bar
from drm_tf.runs.results import ClipResult, FoldResult
from drm_tf.runs.seen import SeenFootage
from drm_tf.serving.recognizer import Recognizer
from drm_tf.serving.seen_footage import Cut, read_cuts, seen_parts, without
from drm_tf.serving.timeline import Timeline
from drm_tf.usage import bare_flag, option
from drm_tf.wording import some

# Why footage is left out of the score: the key in the JSON, and the words.
REASONS = {
    "trained_on": "the model was trained on them",
    "unknown_class": "the model has no such class",
    "repeated": "they repeat another clip",
    "skipped": "they have problems",
}


def rescore(
    recognizer: Recognizer,
    listings: Sequence[Listing],
    source: Path,
    skip_bad: bool,
    unseen: Sequence[str],
) -> Tested:
    """`listings` are for each of the model's tiers. One that the source lacks isn't scored."""
    card, name = recognizer.card, str(recognizer.model.folder)
    tests = {
        own.card.tier.name: Rescoring(own, listing, skip_bad, unseen).run(name, source)
        for own, listing in zip(recognizer.by_tier(), listings, strict=True)
        if listing.recordings or len(listings) == 1
    }
    if not tests:
        names = some([repr(tier.name) for tier in card.tiers])
        raise UserError(f"{source} has none of the model's tiers, {names}. Rename yours to match.")
    first = next(iter(tests.values()))
    if len(listings) == 1:
        return first
    notes = [note for each in tests.values() for note in each.caveats]
    notes += [
        f"Nothing is coded on the tier {t.name!r}." for t in card.tiers if t.name not in tests
    ]
    results = {tier: each.results[0] for tier, each in tests.items()}
    return replace(
        first,
        classes=classes_of_all(card.tiers, str(card.background)),
        results=[pooled(results, card.tiers, str(card.background))],
        caveats=tuple(dict.fromkeys(notes)),
        left_out={
            key: tuple(dict.fromkeys(n for each in tests.values() for n in each.left_out[key]))
            for key in REASONS
        },
        tiers=card.tiers,
    )


@dataclass
class Rescoring:
    """One tier of a model on one source.

    Attributes:
        unseen: Patterns of clips and recordings that are new, however like the model's they look.
    """

    recognizer: Recognizer
    listing: Listing
    skip_bad: bool = False
    unseen: Sequence[str] = ()
    _left_out: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))
    _notes: list[str] = field(default_factory=list)

    def run(self, name: str, source: Path) -> Tested:
        card, listing = self.recognizer.card, self.listing
        self._check_names()
        self._left_out["skipped"] += listing.problems
        background = card.background or (listing.background if listing.recordings else None)
        classes = tuple(dict.fromkeys([*card.classes, *filter(None, [background])]))
        result = self._score_recordings(classes) if listing.recordings else self._score_clips()
        if self._left_out["skipped"] and not self.skip_bad:
            raise problems_found(self._left_out["skipped"])
        left_out = {key: tuple(self._left_out[key]) for key in REASONS}
        notes = [
            f"Left out {len(names)} {'stretch(es)' if listing.recordings else 'clip(s)'}, because "
            f"{REASONS[key]}: {some(names, '; ')}."
            for key, names in left_out.items()
            if names
        ]
        if not result.predictions:
            raise UserError("\n".join([f"Nothing in {source} is left to score.", *notes]))
        [(majority, _)] = Counter(each.label for each in result.predictions).most_common(1)
        return Tested(
            name,
            classes,
            background,
            [replace(result, majority=majority)],
            card.mask_source,
            (*notes, *self._caveats(), *self._notes, *listing.notes),
            self._picture,
            source=str(source),
            left_out=left_out,
        )

    def _check_names(self) -> None:
        card, listing = self.recognizer.card, self.listing
        labels = {clip.label for clip in listing.clips}
        labels |= {span.label for _, each in listing.recordings for span in each.spans}
        if labels and labels.isdisjoint(card.classes):
            raise UserError(
                f"No label is one of the model's classes, {some(card.classes)}. The labels are "
                f"{some(sorted(labels))}. Rename them to match."
            )
        names = [clip.id for clip in listing.clips] + [each.name for _, each in listing.recordings]
        for pattern in self.unseen:
            if not any(_fits(name, pattern) for name in names):
                raise UserError(
                    f"{bare_flag('--unseen')} names {pattern!r}, and there are {some(names)}."
                )

    def _caveats(self) -> Iterator[str]:
        seen = self.recognizer.model.seen
        if seen is None:
            yield (
                "This model doesn't say what footage it was trained on, so none was left out for "
                "that. Export it again to have that checked."
            )
        elif not seen.sketches:
            yield "This model knows only exact copies of its training clips, and not near ones."
        if self.recognizer.card.step and self.listing.clips:
            yield f"These were scored as clips. To score timelines, add {option('--background')}."

    def _seen(self, name: str) -> SeenFootage:
        overruled = any(_fits(name, pattern) for pattern in self.unseen)
        return SeenFootage() if overruled else self.recognizer.model.seen or SeenFootage()

    @property
    def _will_be_refused(self) -> bool:
        """Then the rest is only read, so that one pass finds every problem."""
        return bool(self._left_out["skipped"]) and not self.skip_bad

    def _score_clips(self) -> FoldResult:
        classes = self.recognizer.card.classes
        by_video: dict[str, dict[Span, ListedClip]] = defaultdict(dict)
        for clip in self.listing.clips:
            if clip.label in classes:
                by_video[clip.path][clip.span] = clip
            else:
                self._left_out["unknown_class"].append(f"{clip.id} ({clip.label})")
        found: dict[str, tuple[ClipResult, Cut, bool | None]] = {}
        with progress_bar("Labelling", sum(map(len, by_video.values())), "clip") as bar:
            for path, clips in by_video.items():
                for clip, cut, probabilities, familiar in self._label_cuts(Path(path), clips):
                    if cut.digest in found:
                        self._left_out["repeated"].append(clip.id)
                    else:
                        result = ClipResult(clip.id, classes.index(clip.label), probabilities)
                        found[cut.digest] = result, cut, familiar
                    bar.update()
        labelled = list(found.values())
        seen = (self.recognizer.model.seen or SeenFootage()).places_among(
            list(found), [cut.sketch for _, cut, _ in labelled]
        )
        seen = {place for place in seen if self._seen(labelled[place][0].clip).digests}
        self._left_out["trained_on"] += [labelled[place][0].clip for place in sorted(seen)]
        kept = [each for place, each in enumerate(labelled) if place not in seen]
        if strange := sum(familiar is False for *_, familiar in kept):
            self._notes.append(f"{strange} of {len(kept)} clips are unlike the training clips.")
        return self._result([result for result, *_ in kept])

    def _label_cuts(
        self, path: Path, clips: dict[Span, ListedClip]
    ) -> Iterator[tuple[ListedClip, Cut, tuple[float, ...], bool | None]]:
        """A clip that is certain to be left out has no probabilities."""
        card, timeline = self.recognizer.card, None
        for span, cut, frames in read_cuts(path, clips, self.recognizer.model):
            clip = clips[span]
            try:
                if isinstance(cut, VideoError):
                    raise cut
                if self._will_be_refused or cut.digest in self._seen(clip.id).exact:
                    yield clip, cut, (), None
                elif card.step:
                    timeline = timeline or self.recognizer.timeline(path)
                    first, last = (round(time / timeline.step) for time in (cut.start, cut.end))
                    rows = timeline.probabilities
                    rows = rows[min(first, len(rows) - 1) : last + 1]
                    yield clip, cut, tuple(rows.mean(axis=0).tolist()), None
                else:
                    answer = self.recognizer.classify_samplings(frames)
                    yield clip, cut, tuple(answer.probabilities.values()), answer.familiar
            except VideoError as error:
                self._left_out["skipped"].append(f"{clip.origin}: {error.cause}")

    def _score_recordings(self, classes: tuple[str, ...]) -> FoldResult:
        unfamiliar = 0.0
        predictions: list[ClipResult] = []
        timelines: list[tuple[Recording, tuple[LabelledSpan, ...]]] = []
        for path, recording in self.listing.recordings:
            try:
                seen = seen_parts(
                    Path(path), recording, self.recognizer.model, self._seen(recording.name)
                )
                unknown = [span for span in recording.spans if span.label not in classes]
                stretches = without(recording, [*seen, *unknown])
                wanted = stretches and not self._will_be_refused
                timeline = self.recognizer.timeline(path) if wanted else None
            except VideoError as error:
                self._left_out["skipped"].append(f"{recording.name}: {error.cause}")
                continue
            for key, parts in (("trained_on", seen), ("unknown_class", unknown)):
                self._left_out[key] += [
                    f"{recording.name} from {part.start:.1f} to {part.end:.1f} s"
                    + (f" ({part.label})" if part.label else "")
                    for part in parts
                ]
            if timeline:
                unfamiliar += timeline.unfamiliar_seconds
                for stretch in stretches:
                    timelines.append((stretch, tuple(timeline.spans)))
                    predictions += self._moments(stretch, timeline, classes)
        if unfamiliar:
            self._notes.append(f"{unfamiliar:.1f} s is unlike the training clips, and unlabelled.")
        return replace(self._result(predictions), timelines=tuple(timelines))

    def _moments(
        self, stretch: Recording, timeline: Timeline, classes: tuple[str, ...]
    ) -> list[ClipResult]:
        """One from each piece's worth of time, as a run has."""
        length = stretch.end - stretch.start
        count = max(round(length / (PIECE_STEPS * timeline.step)), 1)
        times = stretch.start + (np.arange(count) + 0.5) * length / count
        idle, rows = timeline.background or classes[-1], timeline.probabilities
        rows = rows[np.minimum(np.rint(times / timeline.step).astype(int), len(rows) - 1)]
        if len(classes) > rows.shape[1]:  # It has no background but what it leaves unlabelled.
            blank = labels_at(timeline.spans, times, classes, idle) == classes.index(idle)
            rows = np.c_[rows * ~blank[:, None], blank]
        labels = labels_at(stretch.spans, times, classes, idle)
        return [
            ClipResult(f"{stretch.name}@{time:.3f}", int(label), tuple(row.tolist()))
            for time, label, row in zip(times, labels, rows, strict=True)
        ]

    def _result(self, predictions: Sequence[ClipResult]) -> FoldResult:
        card = self.recognizer.card
        return FoldResult(card.fold, card.training_clips, 0, (), tuple(predictions), {})

    def _picture(self, result: FoldResult, rank: int) -> bytes | None:
        wrong, model = result.confident_mistakes()[rank].clip, self.recognizer.model
        if not (clip := next((each for each in self.listing.clips if each.id == wrong), None)):
            return None
        [(_, _, frames)] = read_cuts(Path(clip.path), [clip.span], model)
        masks = np.stack([each.mask for each in model.explain(frames[0])])
        return strip(frames[0, 1:], masks)


def _fits(name: str, pattern: str) -> bool:
    return name == pattern or fnmatchcase(name, pattern)

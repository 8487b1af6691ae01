"""Reading an annotation file, or a folder of them, into the spans that the user chose."""

import os
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import cache, partial
from pathlib import Path

from data_prep.clips import Problem, Request, check_count, duration
from data_prep.notices import folded, listed
from data_prep.sources.annotations import selection
from data_prep.sources.annotations.codings import BadAnnotations, Coding, Reading
from data_prep.sources.annotations.corrections import corrected
from data_prep.sources.annotations.formats import (
    TABLE_SUFFIXES,
    candidates,
    lengths_in_projects,
    read_codings,
    timelines_beside,
)
from data_prep.sources.annotations.placing import Scheme, one_line, read_scheme
from data_prep.sources.annotations.selection import CodedVideo, Link
from data_prep.sources.annotations.video_links import VideoFinder, link_path
from data_prep.sources.answers.codings import folders_with_answers, with_answers
from data_prep.sources.choices import choose
from drm_tf.data import intervals
from drm_tf.data.recordings import TierSpan, spans_within
from drm_tf.data.video import VideoError, open_recording
from drm_tf.errors import UserError
from drm_tf.files import relative
from drm_tf.progress import say
from drm_tf.usage import bare_flag


@dataclass
class Annotations:
    """What a source's annotation files hold.

    Attributes:
        folder: The source, or the folder of its one file. Names are relative to it.
        videos: Each has all the spans of the chosen tiers, since they show what part was coded.
        labels: Those that are chosen.
        linked: The videos that annotation files are about, whether or not those are used.
        camera_questions: One for each coding that could be of several videos. It is left out.
        coding_questions: One for each video that has several codings, none of them chosen.
        corrections: The corrected timelines that were left out, since the request wants none.
    """

    folder: Path
    videos: list[CodedVideo] = field(default_factory=list)
    labels: set[str] = field(default_factory=set)
    camera_questions: list[str] = field(default_factory=list)
    coding_questions: list[str] = field(default_factory=list)
    corrections: list[str] = field(default_factory=list)
    linked: set[Path] = field(default_factory=set)
    problems: list[Problem] = field(default_factory=list)
    left_out: Counter[str] = field(default_factory=Counter)

    def name_of(self, path: Path) -> str:
        return relative(path, self.folder)

    def spans_of(self, coded: CodedVideo) -> list[TierSpan]:
        return [span for span in coded.spans if span.label in self.labels]

    def origin_of(self, file: Path, observation: str) -> str:
        return self.name_of(file) + (f" (observation {observation!r})" if observation else "")

    def unpaired_state(self, coded: CodedVideo) -> Problem | None:
        if not (labels := sorted(coded.unpaired & self.labels)):
            return None
        return Problem(
            self.origin_of(coded.file, coded.session),
            f"The starts and stops of {', '.join(map(repr, labels))} can't be paired, so its spans "
            "may be the gaps between the true ones. Add the missing event in BORIS, or correct "
            "its modifier.",
        )

    @contextmanager
    def problems_first(self, verbose: bool) -> Iterator[None]:
        """A flag may seem wrong only because the file that it was meant for can't be read."""
        try:
            yield
        except UserError as error:
            if not self.problems:
                raise
            lines = [*folded(self.problems, verbose), f"In the rest: {error}"]
            raise UserError("\n".join(lines)) from error


def read_coded_videos(request: Request) -> Annotations | None:
    """None if the source holds no annotation or answer. What is left out is counted on stderr."""
    root = Path(os.path.normpath(request.root.absolute()))
    # With its columns named, even a BORIS export is a list.
    if request.columns and (root.is_dir() or root.name.lower().endswith(TABLE_SUFFIXES)):
        return None
    found = Annotations(root if root.is_dir() else root.parent)
    finder = VideoFinder(found.folder)
    has_files = _read_annotation_files(root, request, found, finder)
    for folder in folders_with_answers(root) if request.with_answers else ():
        _add_answers(folder, request, found)
    if not (has_files or found.videos or found.problems):
        return None
    check_count(_count(found.videos), root)

    for what, count in (+found.left_out).items():
        say(f"Left out {count} {what}")
    if root.is_dir() and found.videos and not found.camera_questions:
        bare = set(finder.all_videos()) - found.linked - {each.video for each in found.videos}
        if names := listed(sorted(map(found.name_of, bare)), request.verbose):
            say(f"Left out {len(bare)} video(s) without annotations: {names}")
    return found


def _add_answers(folder: Path, request: Request, found: Annotations) -> None:
    chosen = [replace(each, spans=found.spans_of(each)) for each in found.videos]
    own = [each for each in chosen if each.video.is_relative_to(folder)]
    answered, problems = with_answers(own, folder, request)
    found.videos = [each for each in chosen if not each.video.is_relative_to(folder)] + answered
    found.labels |= {span.label for each in answered for span in each.spans}
    found.problems += problems


def _read_annotation_files(
    root: Path, request: Request, found: Annotations, finder: VideoFinder
) -> bool:
    """Whether there are any."""
    with found.problems_first(request.verbose):
        if not (files := _read_files(root, request, found, finder)):
            return False
        for flag, given in (("--columns", request.columns), ("--time-unit", request.time_unit)):
            if given:
                raise UserError(
                    f"{bare_flag(flag)} is for a list, and {request.root} is an annotation file."
                )
        links = _link_videos(files, request, found, finder)
        if found.problems and not links and not found.camera_questions:
            return True
        codings = [coding for its_own in files.values() for coding in its_own]
        scheme = read_scheme(codings, request)
        placed = _place_all(links, scheme, found, finder)
        found.linked = {each.video for _, each in placed}
        if placed or not found.camera_questions:
            _settle_rivals(
                [each for link, each in placed if not link.coding.correction], request, found
            )
            _apply_corrections(placed, scheme, found)
            _choose_labels(request, found)
    return True


def _read_files(
    root: Path, request: Request, found: Annotations, finder: VideoFinder
) -> dict[Path, list[Coding]]:
    lengths_in = cache(lengths_in_projects)

    @cache
    def length_of(folder: Path, link: str) -> float | None:
        if length := lengths_in(folder).get(link_path(link).name):
            return length
        with suppress(VideoError):
            if video := finder.find([link], folder):
                return open_recording(video).end
        return None

    files: dict[Path, list[Coding]] = {}
    rates: set[float] = set()
    closed = frozenset([request.masks.resolve()] if request.masks else [])

    def read(path: Path) -> None:
        lengths = partial(length_of, path.parent)
        find = partial(finder.find, folder=path.parent)
        reading = Reading(
            path, request.frame_rate, lengths, find, found.left_out, rates, request.points
        )
        try:
            if (codings := read_codings(reading, is_source=path == root)) is not None:
                files[path] = codings
        except BadAnnotations as error:
            found.problems.append(Problem(found.name_of(path), str(error)))

    for path in candidates(root, closed) if root.is_dir() else [root]:
        read(path)
    if root in files and request.for_training:
        for path in timelines_beside(root):
            # A project holds a whole study, and an ELAN file only its own recording.
            read(path)
            if root.suffix.lower() == ".eaf" and not _share_video(files[root], files.get(path, [])):
                files.pop(path, None)
    if rates:
        own = listed([f"{rate:g}" for rate in sorted(rates)], request.verbose)
        say(f"Taking the frame rate from each task that has one: {own}")
    return files


def _share_video(codings: Iterable[Coding], others: Iterable[Coding]) -> bool:
    names = {medium.name for coding in codings for medium in coding.media}
    return any(medium.name in names for coding in others for medium in coding.media)


def _link_videos(
    files: Mapping[Path, list[Coding]], request: Request, found: Annotations, finder: VideoFinder
) -> list[tuple[Path, Link]]:
    """Each coding with its one video, less those of other cameras and those that have a fault."""
    codings = [(file, coding) for file, its_own in files.items() for coding in its_own]
    finder.expect(link for _, coding in codings for each in coding.media for link in each.links)
    sessions = defaultdict(list)
    for (file, coding), media in zip(
        codings, selection.choose_media(files, request.video), strict=True
    ):
        if media is None:
            found.left_out["coding(s) of other videos"] += 1
        else:
            sessions[file, coding.session or id(coding)].append((coding, media))

    kept = []
    for (file, _), session in sessions.items():
        origin = found.origin_of(file, session[0][0].session)
        try:
            links, question = selection.settle_cameras(
                [link for each in session for link in selection.locate(*each, file, finder)]
            )
            if links and links[0].coding.fault:
                raise BadAnnotations(links[0].coding.fault)
        except BadAnnotations as error:
            found.problems.append(Problem(origin, str(error)))
        else:
            found.camera_questions += [f"{origin}: {question}"] if question else []
            kept += [(file, link) for link in links]
    return kept


def _place_all(
    links: Sequence[tuple[Path, Link]], scheme: Scheme, found: Annotations, finder: VideoFinder
) -> list[tuple[Link, CodedVideo]]:
    placed, elsewhere, lacking, unmarked, partly = [], [], [], [], []
    for file, link in links:
        coding, medium, video = link
        spans, coded = scheme.place(link, found.left_out)
        origin = found.origin_of(file, coding.session)
        if scheme.is_about_other_tiers(coding):
            elsewhere.append(origin)
            continue
        if absent := scheme.lacking(coding):
            lacking.append(f"{origin} lacks {', '.join(map(repr, absent))}")
        if uncoded := sorted(set(scheme.names.values()) - coded.keys()):
            partly.append(f"{origin} ({', '.join(map(repr, uncoded))})")
        inside = [span for span in spans if spans_within([span], coded.get(span.tier, []))]
        if coding.correction:
            found.left_out["guess(es) of a model that nobody checked"] += len(spans) - len(inside)
        else:
            found.left_out["span(s) in time that isn't coded"] += len(spans) - len(inside)
            unmarked += [origin] if scheme.windows and spans and not any(coded.values()) else []
        name = ": ".join(filter(None, [found.name_of(file), coding.name]))
        unpaired = frozenset(one_line(act) for t, act in coding.unpaired if t in scheme.classes)
        video = video or finder.expected(medium.links, file.parent)
        # Corrections are often kept together, whoever is in their videos.
        home = video if coding.correction and video.is_relative_to(found.folder) else file
        own = coding.session, medium.links[0], video, inside, unpaired, coded, home
        placed.append((link, CodedVideo(file, name, *own)))
    for notice, origins in (
        ("have annotations only in other tiers, so they count as not coded", elsewhere),
        ("have nothing on a chosen tier, which counts as not coded there", partly),
        ("lack a merged tier, so only their spans are coded, and no background", lacking),
        (f"mark no window for {bare_flag('--coded')}, so they count as not coded", unmarked),
    ):
        if names := list(dict.fromkeys(origins)):
            say(f"{len(names)} coding(s) {notice}: {listed(names, scheme.request.verbose, '; ')}")
    return placed


def _apply_corrections(
    placed: Sequence[tuple[Link, CodedVideo]], scheme: Scheme, found: Annotations
) -> None:
    """In the order in which the timelines were made, so that the latest round has the last word."""
    rounds = [(c, link, coded) for link, coded in placed if (c := link.coding.correction)]
    unchecked = []
    for correction, link, coded in sorted(rounds, key=lambda each: (each[0].date, each[2].file)):
        name = found.name_of(coded.file)
        if not (checked := intervals.union(e for own in coded.coded.values() for e in own)):
            unchecked.append(name)
            continue
        if not scheme.request.with_corrections:
            found.corrections.append(name)
            continue
        places = [n for n, each in enumerate(found.videos) if each.video == coded.video]
        edits = [scheme.spans_of(each, link) for each in (correction.added, correction.removed)]
        overruled = 0
        for place in places:
            found.videos[place], count = corrected(found.videos[place], coded, *edits)
            overruled += count
        found.videos += [] if places else [coded]
        extent = (
            f"is marked as checked for {duration(intervals.seconds_of(correction.marks))}"
            if correction.marks
            else "has no mark, so it counts as checked from its first edit to its last: "
            f"{checked[0][0]:.1f} to {checked[-1][1]:.1f} s"
        )
        effect = f" Its edits overrule {overruled} earlier span(s)." if overruled else ""
        say(f"The correction {name} {extent}.{effect}")
    if unchecked:
        names = listed(unchecked, scheme.request.verbose)
        say(f"Left out {len(unchecked)} timeline(s) that nobody has edited or checked: {names}")


def _settle_rivals(coded: list[CodedVideo], request: Request, found: Annotations) -> None:
    found.videos, found.coding_questions = selection.settle_rivals(coded, request.coding)
    rivals = _count(coded) - _count(found.videos)
    found.left_out["span(s) in other codings of the same videos"] += rivals


def _choose_labels(request: Request, found: Annotations) -> None:
    labels = Counter(span.label for each in found.videos for span in each.spans)
    labels.update({label: 0 for each in found.videos for label in sorted(each.unpaired)})
    remarks = {label: f"({count} span(s))" for label, count in labels.most_common()}
    found.labels = choose("--label", request.label, remarks) or set(labels)
    others = labels.keys() - found.labels
    found.left_out["span(s) with other labels"] += sum(labels[label] for label in others)


def _count(videos: Iterable[CodedVideo]) -> int:
    return sum(len(each.spans) for each in videos)

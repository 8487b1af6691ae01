"""All the labels of a study, a model's and people's, gathered from their files for its tables."""

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import filterfalse
from pathlib import Path

from data_prep.accounts import as_accounts
from data_prep.clips import Request
from data_prep.label_files import Codings, check_flags, read_label_files
from data_prep.namesakes import same_videos
from data_prep.sources.annotations.formats import candidates
from data_prep.sources.answers.journal import FILE_NAME
from drm_tf import files, places
from drm_tf.data import intervals
from drm_tf.data.accounts import Account, files_beside
from drm_tf.data.receipts import is_edited
from drm_tf.data.recordings import Recording, spans_within
from drm_tf.errors import UserError
from drm_tf.progress import say, silenced, warn
from drm_tf.serving.outputs.saved_timelines import (
    FOLDER_KIND,
    SavedTimeline,
    find_timelines,
    is_timelines_folder,
    one_for_each_video,
    tiers_of,
    timeline_files_at,
)
from drm_tf.serving.outputs.study_tables import write_tables
from drm_tf.serving.outputs.table_settings import TableSettings
from drm_tf.wording import counted, some


def tables_of_sources(
    sources: Sequence[Path],
    out: Path | None,
    request: Request,
    skip_bad: bool,
    settings: TableSettings,
) -> Path:
    """Of all the videos that any source has. Among people's sources, an earlier one prevails."""
    if not sources:
        raise UserError("Name timelines, annotation files or a list to make the tables from.")
    timelines, people = [], []
    for path in sources:
        if found := timelines_at(path):
            timelines += found
        else:
            people.append(read_labels(replace(request, source=path), skip_bad))
    check_flags(people, request, tiers_of(timelines)[0])
    people = [each.one_for_each_video(request) for each in people]
    accounts = peoples_accounts(timelines, people, request)
    key = files.fingerprint([os.fsencode(path.resolve()) for path in sources])[:6]
    own = places.REPORTS / f"{sources[0].resolve().stem[:100]}-{key}"
    folder = out or next(filter(is_timelines_folder, sources), own)
    files.claim_folder(folder, FOLDER_KIND)
    return write_tables(folder, one_for_each_video(timelines), accounts, settings)


def tables_of_folder(
    folder: Path, model_id: str, labels: Path | None, settings: TableSettings
) -> Path:
    """Of all the timelines in a folder, with these labels, or else those beside their videos."""
    found, request = find_timelines(folder), Request("custom", labels)
    timelines = one_for_each_video(found, model_id)
    videos = {each.video for each in timelines}
    with silenced():  # The review pages have had the notices.
        named = read_label_files(request).one_for_each_video(request) if labels else None
    sources = [named] if named else [*_taught_in_folders_of(videos), codings_beside(videos)]
    accounts = peoples_accounts(found, sources, request)
    accounts = [each for each in accounts if each.video in videos]
    if coded := {each.video for each in accounts}:
        say(
            f"In the tables, people's labels replace the model's in {counted(len(coded), 'video')}."
        )
    return write_tables(folder, timelines, accounts, settings)


def _taught_in_folders_of(videos: Iterable[Path]) -> Iterator[Codings]:
    for folder in sorted({folder for video in videos for folder in video.parents}):
        if (journal := folder / FILE_NAME).is_file():
            with silenced():
                found = read_label_files(Request("custom", journal), skip_bad=True)
            yield found


def read_labels(request: Request, skip_bad: bool) -> Codings:
    """People's codings, of which there must be some."""
    codings = read_label_files(request, skip_bad)
    if not (codings.videos or codings.corrections):
        raise UserError(
            f"{request.root} holds no labels. Name annotation files, a list, or timelines together "
            "with their .json files."
        )
    return codings


def timelines_at(path: Path) -> list[SavedTimeline]:
    """Unless the path is people's labels, among which there may be a copy of a timeline."""
    if path.is_dir() and not is_timelines_folder(path):
        stems = {file.with_suffix("") for file in timeline_files_at(path)}
        own = (f for f in candidates(path) if f.parent == path and f.suffix in (".eaf", ".boris"))
        if any(file.with_suffix("") not in stems for file in own):
            return []
    return find_timelines(path)


def correction_of(timeline: SavedTimeline) -> Codings | None:
    """What a person has checked in its `.eaf`, if anything."""
    if not (timeline.eaf.exists() and is_edited(timeline.eaf)):
        return None
    try:
        with silenced():
            found = read_label_files(Request("custom", timeline.eaf))
    except UserError as error:
        cause = str(error).partition("\nPut them right")[0]
        raise UserError(f"{timeline.eaf} has been edited, and can't be read. {cause}") from None
    videos = [replace(each, video=timeline.video) for each in found.videos]
    return replace(found, videos=videos) if videos else None


def codings_beside(videos: Iterable[Path]) -> Codings:
    """From files under the videos' names. Nobody asked for them, so a bad one stops nothing."""
    found, subjects, bad = [], {}, []
    for video in videos:
        for file in files_beside(video):
            request = Request("custom", file)
            try:
                with silenced():
                    codings = read_label_files(request).one_for_each_video(request)
            except (UserError, OSError):
                bad.append(file.name)
                continue
            by_video = {each.video: each for each in codings.videos}
            # A file under the video's name is its own, unless it links another that is there.
            absent = list(filterfalse(os.path.exists, by_video)) if len(by_video) == 1 else []
            if own := same_videos([video], by_video).get(video) or next(iter(absent), None):
                found.append(replace(by_video[own], video=video))
                subjects[video] = codings.subjects.get(own, "")
                break
    if bad:
        warn(f"The tables leave out {some(bad)}. `drm-prep labels FILE` says what is wrong.")
    return Codings(found, subjects)


def peoples_accounts(
    timelines: Sequence[SavedTimeline], sources: Sequence[Codings], request: Request
) -> list[Account]:
    """Those in the sources and the timelines' corrections, in the order in which they prevail.

    Her edits overrule an earlier annotation, and the guesses that she let stand don't.

    Args:
        timelines: The latest first. Accounts take their videos' paths, and their tiers.
    """
    corrected = [(each, own) for each in timelines if (own := correction_of(each))]
    if edited := [f"{each.file.stem}.csv" for each in timelines if each.has_edited_table]:
        warn(f"The tables lack the edits to {some(edited)}. Correct a timeline in its .eaf.")
    tiers, background = tiers_of(timelines)
    read = as_accounts([*sources, *(own for _, own in corrected)], request, tiers, background)
    checked = [own[0] for own in read[len(sources) :]]
    accounts = [_edits(each, t) for each, (t, _) in zip(checked, corrected, strict=True)]
    videos = dict.fromkeys(each.video for each in timelines)
    for source in read[: len(sources)]:
        same = same_videos([each.video for each in source], videos)
        accounts += [replace(each, video=same.get(each.video, each.video)) for each in source]
        videos |= dict.fromkeys(each.video for each in accounts)
    accounts += checked
    if corrected:
        say(f"The tables have what was checked in {counted(len(corrected), 'corrected timeline')}.")
    if not tiers or request.tier:
        return accounts
    known = {tier.name for tier in tiers}
    if others := sorted({repr(name) for each in accounts for name in each.tiers.keys() - known}):
        say(f"The tables leave out the tier(s) {some(others)}, which the model doesn't have.")
    return [
        replace(each, tiers={name: own for name, own in each.tiers.items() if name in known})
        for each in accounts
    ]


def _edits(checked: Account, timeline: SavedTimeline) -> Account:
    """Only the time of the spans that she added, moved or deleted."""
    guessed, tiers = timeline.account().tiers, {}
    for name in checked.tiers.keys() & guessed.keys():
        own = checked.tiers[name]
        before, after = (set(_as_written(each, own)) for each in (guessed[name], own))
        edited = intervals.union((start, end) for start, end, _ in before ^ after)
        tiers[name] = Recording.coded_in(own.name, own.spans, intervals.within(edited, own.coded))
    return replace(checked, tiers=tiers)


def _as_written(recording: Recording, checked: Recording) -> Iterator[tuple[float, float, str]]:
    for span in spans_within(recording.spans, checked.coded):
        yield round(span.start, 3), round(span.end, 3), span.label

"""What `drm predict` is given: folders of videos, and people's labels of them."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from drm_tf import files
from drm_tf.data.accounts import Annotation, files_beside
from drm_tf.data.recordings import Tier, TierSpan
from drm_tf.data.video.folders import PICTURE_SUFFIXES, VIDEO_SUFFIXES, visible
from drm_tf.errors import UserError
from drm_tf.progress import say, warn

# Up to this many pictures for each video are thumbnails. More are the frames of a clip.
MAX_THUMBNAILS = 10


def list_videos(paths: Iterable[Path]) -> list[Path]:
    """Puts a folder's videos, at any depth, in its place. A folder of frames is one video."""
    videos: list[Path] = []
    for path in paths:
        # With nothing in it, a folder stays, to be reported as any bad video is.
        videos += (list(_videos_in(path, set())) if path.is_dir() else []) or [path]
    return videos


def labels_from(
    file: Path, videos: Sequence[Path], tiers: Sequence[Tier] = ()
) -> dict[Path, Annotation]:
    """The spans that a file has for each of these videos."""
    from data_prep.listing import is_timeline_table

    if is_timeline_table(file):
        video = _video_of(file, videos)
        spans = _list_labels(file, tiers, video).get(video.resolve(), [])
        return {video: Annotation(spans, is_timeline=True)}
    labels = _list_labels(file, tiers)
    found = {video: _spans_of(video, labels, is_its_own=len(videos) == 1) for video in videos}
    missing = [video for video, spans in found.items() if spans is None]
    if len(missing) == len(found):
        listed = ", ".join(map(str, list(labels)[:3])) or "nothing"
        raise UserError(
            f"{file} has no labels for {videos[0]}. It labels {listed}"
            f"{', ...' if len(labels) > 3 else ''}. Correct its paths, or give another file."
        )
    if missing:
        warn(f"{file} has no labels for {len(missing)} video(s), such as {missing[0]}.")
    return {video: Annotation(spans) for video, spans in found.items() if spans is not None}


def labels_beside(video: Path, tiers: Sequence[Tier] = ()) -> Annotation | None:
    """From a file under the video's name. Nobody asked for it, so a bad one stops nothing."""
    for file in files_beside(video):
        try:
            spans = _spans_of(video, _list_labels(file, tiers), is_its_own=True)
        except (UserError, OSError) as error:
            warn(f"The review page leaves out {file.name}: {error}")
            continue
        if spans is not None:
            say(f"The review page shows the annotation in {file.name}.")
            return Annotation(spans)
        warn(f"The review page leaves out {file.name}, which has no labels for {video}.")
    return None


def _list_labels(
    file: Path, tiers: Sequence[Tier], timeline_of: Path | None = None
) -> dict[Path, list[TierSpan]]:
    from data_prep.listing import list_labels  # Most predictions need none of its readers.

    return list_labels(file, tiers, timeline_of)


def _video_of(table: Path, videos: Sequence[Path]) -> Path:
    """A timeline's CSV names no video, but the JSON beside it does."""
    from drm_tf.serving.outputs.saved_timelines import find_timelines

    stated = [timeline.video for timeline in find_timelines(table)]
    own = [video for video in videos if video.resolve() in stated]
    if own or (len(videos) == 1 and not any(map(Path.exists, stated))):
        return (own or videos)[0]
    raise UserError(
        f"{table} is the timeline of {stated[0] if stated else 'one video'}. Name only that video."
    )


def _spans_of(
    video: Path, labels: Mapping[Path, list[TierSpan]], is_its_own: bool = False
) -> list[TierSpan] | None:
    """A video's spans: by its path, or else by its name if the listed video isn't in its place.

    Args:
        is_its_own: Whether the file is known to be about this video, under whatever name.
    """
    if (found := labels.get(video.resolve())) is not None:
        return found
    absent = [path for path in labels if not path.exists()]
    namesakes = [path for path in absent if video.stem in (path.stem, path.name)]
    candidates = namesakes or (absent if is_its_own and len(labels) == 1 else [])
    return labels[candidates[0]] if len(candidates) == 1 else None


def _videos_in(folder: Path, seen: set[Path]) -> Iterator[Path]:
    seen.add(folder.resolve())  # A link may lead back up.
    entries = visible(folder)
    videos = {p for p in entries if p.suffix.lower() in VIDEO_SUFFIXES and not p.is_dir()}
    pictures = sum(path.suffix.lower() in PICTURE_SUFFIXES for path in entries)
    if pictures > max(MAX_THUMBNAILS * len(videos), 1):
        yield folder
        return
    for path in entries:
        if path in videos:
            yield path
        elif path.is_dir() and path.resolve() not in seen and not _is_output(path):
            yield from _videos_in(path, seen)


def _is_output(folder: Path) -> bool:
    return any(folder.glob(f"{files.MARKER}-*"))

"""Which column of a list holds what, by its name and its values. What is unclear is asked about."""

import difflib
import re
import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path

from data_prep.clips import Request
from data_prep.notices import listed
from data_prep.sources.points import how_to_read_points
from data_prep.sources.spelling import side_named
from data_prep.sources.tables.cells import IS_HEADER, Table, read_table
from data_prep.sources.video_files import without_video_suffix
from drm_tf.errors import UserError
from drm_tf.progress import say
from drm_tf.usage import bare_flag

UNITS: dict[str, float] = {"": 1, "s": 1, "secs?": 1, "seconds?": 1, "(h*mm)?ss+(ms|msec|f+)?": 1}
UNITS |= {"ms|msecs?|millis|milliseconds?": 0.001, "mins?|minutes?": 60}
_OF = "(video|clip|action|event|segment|behaviou?r|time|t)?"
_WHEN = rf"(time|timestamp|at)?(in)?(?P<unit>{'|'.join(UNITS)})"
_WHICH = "(id|name|no|nr|num|number|code)?"
# The usual names of each role, in lower case and without spaces or punctuation.
NAMES = {
    "path": rf"((video|clip|media|movie|recording)(file)?(path)?|file(path)?|path){_WHICH}",
    "label": rf"(label|class|category|(behaviou?r|(inter)?action|activity)(label|class)?){_WHICH}",
    "start": rf"{_OF}(start|onset|begin|beginning|from){_WHEN}",
    "end": rf"{_OF}(end|offset|stop|finish|to){_WHEN}",
    "duration": rf"{_OF}(duration|dur|length){_WHEN}",
    "tier": r"tier(id|name)?",
    "subject": rf"(subject|subj|participant|person|pair|dyad){_WHICH}",
    "rater": rf"((rat|cod|labell?|scor|observ|review)er|annotator|judge){_WHICH}"
    "|(rated|coded|labell?ed|scored|annotated)by",
    "fold": rf"(cv|k|test)?fold{_WHICH}",
    "split": r"(data)?(split|set|subset|partition)|train(val)?test(split)?",
    "second_view": r"secondview(path|file)?",
}
TIMES = ("start", "end", "duration")
TIMELINE_COLUMNS = {"start", "end", "label", "confidence"}
# A column that has one of these words in its name may be a missing role's.
HINTS = {
    "start": {"start", "onset", "begin"},
    "end": {"end", "offset", "stop"},
    "subject": {"subject"},
    "rater": {"rater", "coder", "annotator", "observer"},
    "fold": {"fold"},
    "split": {"split", "train", "test"},
    "second_view": {"secondview"},
}
NOT_RATERS = {"note", "notes", "comment", "comments", "confidence", "agreement"}
NOT_TIMES = re.compile(
    r"(width|height|fps|rate|size|age|score|rating|confidence|year|day|date|visit|session|trial"
    r"|take|set|id|index|row|no|number|count|camera|frames)$"
)
ELAN_EXPORT = "From ELAN, use the .eaf, or export a separate column for each tier."
# Times that a list can have only with `--time-unit frames`, and a start only with `--points`.
IN_FRAMES = {
    "start": r"(start|onset|begin|first|from)frames?(no|nr|num|number|idx|index)?|frames?start",
    "end": r"(end|offset|stop|last|to)frames?(no|nr|num|number|idx|index)?|frames?(end|stop)",
}
POINT_TIME = rf"(event)?(time|timestamp|t|at)(in)?(?P<unit>{'|'.join(UNITS)})|seconds|frames?"
MISSPELLING_LIKENESS = 0.8
NUMBER = r"(\d+([.,]\d*)?|[.,]\d+)([eE][-+]?\d\d?)?"
CLOCK = r"\d+(:[0-5]?\d){1,2}([.,]\d+)?"
RANGE = re.compile(rf"({CLOCK}|{NUMBER})\s*s?\s*(-|\u2013|to)\s*({CLOCK}|{NUMBER})\s*s?")


@dataclass(frozen=True)
class Column:
    place: int
    title: str
    values: list[str]

    def mostly(self, fits: Callable[[str], object]) -> bool:
        filled = [value for value in self.values if value]
        return 2 * sum(bool(fits(value)) for value in filled) > len(filled)

    @property
    def is_like_times(self) -> bool:
        """Loosely, so that a time in an unknown form gets a message, and isn't passed over."""
        return self.mostly(re.compile(r"[-+.,]?\d").match)

    @property
    def unit(self) -> float:
        """The seconds in 1, by its title."""
        named = (re.fullmatch(NAMES[role], _letters(self.title)) for role in TIMES)
        unit = next((match["unit"] for match in named if match), _words(self.title)[-1])
        return next((size for words, size in UNITS.items() if re.fullmatch(words, unit)), 1)


def read_columns(request: Request) -> tuple[Table, dict[str, Column]]:
    """A list, and its columns by role."""
    path, chosen = request.root, _parse_choices(",".join(request.columns))

    def rate(header: Sequence[str]) -> int:
        patterns = (re.escape(chosen.get(role, "")) or NAMES[role] for role in ("path", "label"))
        names = list(map(_letters, header))
        return sum(any(re.fullmatch(each, name) for name in names) for each in patterns)

    table = read_table(path, rate_as_timeline if request.timeline_of else rate)
    if video := request.timeline_of:
        rows = {number: [str(video.resolve()), *row] for number, row in table.rows.items()}
        table = replace(table, header=["path", *table.header], rows=rows)
    free = [Column(n, title, table.column(n)) for n, title in enumerate(table.header) if title]
    titles = ", ".join(repr(column.title[:40]) for column in free[:20]) or "none"
    if rate(table.header) < IS_HEADER:
        raise UserError(
            f"{path} has no header row with a column for `path` and one for `label`. The likeliest "
            f"has {titles}. Add one, or name yours, as in "
            f"{bare_flag('--columns', 'path=film,label=verb')}. docs/your-data.md has an example. "
            f"{ELAN_EXPORT}"
        )
    roles: dict[str, Column] = {}
    for role, name in chosen.items():
        found = [column for column in free if _letters(column.title) == name]
        if name and len(found) != 1:
            raise UserError(
                f"{bare_flag('--columns')} needs one column named {name!r} for `{role}`, and "
                f"{path} has {titles}."
            )
        roles |= {role: found[0]} if name else {}
    open_roles = [role for role in NAMES if role not in chosen]
    if any(chosen.get(role) == "" for role in ("start", "end")) and "duration" not in chosen:
        open_roles = [role for role in open_roles if role not in TIMES]
    for role in open_roles:
        rest = _unused(free, roles)
        counts_frames = request.time_unit == "frames" and role in IN_FRAMES
        column = _named(rest, IN_FRAMES[role]) if counts_frames else None
        if column := column or _recognise(path, role, rest, roles):
            roles[role] = column
    for role in ("path", "label"):
        if role not in roles:
            raise UserError(f"{path} has no row with a `{role}`. Fill that column in.")
    if "start" in open_roles and not roles.keys() & set(TIMES):
        roles |= _other_times(_unused(free, roles), roles["path"], request)
    _check_times(request, roles, chosen)
    _check_rest(path, _unused(free, roles), roles, [r for r in open_roles if r not in roles])
    for role, column in roles.items():
        if role not in chosen and _letters(column.title) != _letters(role):
            say(f"Reading the column {column.title!r} as `{role}`")
    if unused := [repr(column.title) for column in _unused(free, roles)]:
        say(f"Passing over {len(unused)} column(s): {listed(unused, request.verbose)}")
    return table, roles


def rate_as_timeline(header: Sequence[str]) -> int:
    return IS_HEADER * TIMELINE_COLUMNS.issubset(header)


def _parse_choices(text: str) -> dict[str, str]:
    chosen = {}
    for choice in filter(str.strip, text.split(",")):
        role, equals, title = (part.strip() for part in choice.partition("="))
        if not equals or role.lower() not in NAMES or role.lower() in chosen:
            raise UserError(
                f"{bare_flag('--columns')} has {choice!r}. Write a role, `=` and your column's "
                f"name, as in label=verb. Each role comes once, and they are {', '.join(NAMES)}."
            )
        chosen[role.lower()] = _letters(title)
    return chosen


def _recognise(
    path: Path, role: str, free: list[Column], roles: dict[str, Column]
) -> Column | None:
    """The column with the role's own name, or else the one with a usual name and fitting values."""
    if role == "duration" and ("end" in roles or "start" not in roles):
        return None
    own = [column for column in free if _letters(column.title) == _letters(role)]
    if len(own) > 1:
        raise UserError(f"{path} has two `{role}` columns. Keep one.")
    if own:
        return own[0]
    found = [c for c in free if re.fullmatch(NAMES[role], _letters(c.title)) and any(c.values)]
    if role in TIMES:
        found = [column for column in found if column.is_like_times]
    elif role == "split":
        found = [column for column in found if "fold" not in roles and column.mostly(side_named)]
    elif role == "path":
        found = [
            c for c in found if c.mostly(lambda text: without_video_suffix(text) != text)
        ] or found
        found = [c for c in found if c.mostly(re.compile(r"[/\\]").search)] or found
    elif role == "label":
        found = [column for column in found if not column.mostly(str.isdigit)] or found
    if len(found) > 1:
        raise UserError(
            f"{path} has the columns {' and '.join(repr(column.title) for column in found)}, and "
            f"any could be `{role}`. Choose one, as in {_flag(role, found[0].title)}."
        )
    return found[0] if found else None


def _named(columns: Sequence[Column], pattern: str) -> Column | None:
    found = [c for c in columns if re.fullmatch(pattern, _letters(c.title)) and c.is_like_times]
    return found[0] if len(found) == 1 else None


def _other_times(rest: list[Column], paths: Column, request: Request) -> dict[str, Column]:
    """Frames, or the one time of a point event. Without its flag, either is then asked about."""
    start, end = (_named(rest, pattern) for pattern in IN_FRAMES.values())
    if start and end:
        return {"start": start, "end": end}
    # Beside whole files, a time may be anything.
    is_wanted = request.points or len(set(paths.values)) < len(paths.values)
    point = _named(rest, POINT_TIME) if is_wanted else None
    return {"start": point} if point else {}


def _check_times(request: Request, roles: dict[str, Column], chosen: dict[str, str]) -> None:
    path, given = request.root, [role for role in TIMES if role in roles]
    are_points = given == ["start"] and request.points
    if given and given not in (["start", "end"], ["start", "duration"]) and not are_points:
        raise UserError(
            f"{path} has times in {' and '.join(repr(roles[role].title) for role in given)}, and a "
            "cut needs a start with either an end or a duration. Name them, as in "
            f"{bare_flag('--columns', 'start=NAME,end=NAME')}, or take whole files with "
            f"{bare_flag('--columns', 'start=,end=')}."
            + (f" For point events, {how_to_read_points()}" if given == ["start"] else "")
        )
    for role in given:
        if "frame" in _letters(roles[role].title) and not request.time_unit:
            raise UserError(
                f"{path} seems to count {roles[role].title!r} in frames. If so, say "
                f"{bare_flag('--time-unit', 'frames')}."
            )
    # People have numbers too, and an action goes from either of them to the other.
    is_guess = "start" not in chosen and "end" in roles
    if is_guess and _letters(roles["start"].title) == "from":
        first, second = roles["start"], roles["end"]
        if _rising_share(first, second) < 0.75:
            raise _doubt(path, [first, second], "start")


def _check_rest(path: Path, rest: list[Column], roles: dict[str, Column], lacks: list[str]) -> None:
    """Stops at a column that may hold what is missing: passing over it would give wrong clips."""
    if "fold" in roles or "split" in roles:
        lacks = [role for role in lacks if role not in ("fold", "split")]
    for column in rest:
        for role in filter(HINTS.__contains__, lacks):
            if _may_be(column, role):
                raise _doubt(path, [column], role)
    if "start" not in lacks:
        return
    unknown = [c for c in rest if not NOT_TIMES.search("".join(_words(c.title)[-1:]))]
    timed = [c for c in unknown if c.mostly(re.compile(f"{CLOCK}|{NUMBER}").fullmatch)]
    for column in unknown:
        if column.mostly(RANGE.fullmatch):
            raise UserError(
                f"{path} has a column {column.title!r} that may hold times. Split it into `start` "
                f"and `end`, or take whole files with {bare_flag('--columns', 'start=,end=')}."
            )
    for first, second in pairwise(timed):
        is_duration = re.fullmatch(NAMES["duration"], _letters(second.title))
        if is_duration or _rising_share(first, second) >= 0.9:
            raise _doubt(path, [first, second], "start")


def _may_be(column: Column, role: str) -> bool:
    if role == "split" and column.mostly(side_named):
        return True
    if not any(column.values) or (role in TIMES and not column.is_like_times):
        return False
    if role == "rater":
        words = set(_words(column.title))
        return bool(HINTS[role] & words) and not NOT_RATERS & words and len(set(column.values)) > 1
    if role == "split" and len(set(column.values)) > 3:
        return False
    likeness = difflib.SequenceMatcher(None, _letters(column.title), _letters(role)).ratio()
    return bool(HINTS[role].intersection(_words(column.title))) or likeness > MISSPELLING_LIKENESS


def _doubt(path: Path, columns: Sequence[Column], role: str) -> UserError:
    named = zip((role, "end"), (column.title for column in columns), strict=False)
    titles = " and ".join(repr(column.title) for column in columns)
    return UserError(
        f"In {path}, {titles} may hold the clips' {'times' if role in TIMES else role}. If so, say "
        f"{_flag(*(part for pair in named for part in pair))}. If not, say {_flag(role, '')}."
    )


def _flag(*roles_and_titles: str) -> str:
    pairs = zip(roles_and_titles[::2], roles_and_titles[1::2], strict=True)
    return bare_flag(
        "--columns",
        ",".join(f"{role}={'_'.join(_words(title))}" for role, title in pairs),
    )


def _rising_share(first: Column, second: Column) -> float:
    """The share of the rows with two times in which the second is the later."""
    pairs = [
        (seconds_in(start), seconds_in(end))
        for start, end in zip(first.values, second.values, strict=True)
        if all(re.fullmatch(f"{CLOCK}|{NUMBER}", text) for text in (start, end))
    ]
    return sum(start < end for start, end in pairs) / len(pairs) if pairs else 1.0


def seconds_in(time: str) -> float:
    """The value of a `NUMBER` or a `CLOCK`."""
    parts = reversed(time.replace(",", ".").split(":"))
    return sum(float(part) * 60**power for power, part in enumerate(parts))


def _unused(columns: list[Column], roles: dict[str, Column]) -> list[Column]:
    used = {column.place for column in roles.values()}
    return [column for column in columns if column.place not in used]


def _words(title: str) -> list[str]:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", unicodedata.normalize("NFKC", title))
    return re.findall(r"[^\W_]+", spaced.casefold()) or [title]


def _letters(title: str) -> str:
    return "".join(_words(title))

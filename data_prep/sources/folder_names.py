"""What the names of folders say about who is in the videos under them."""

import re
from collections import defaultdict
from collections.abc import Collection, Hashable, Mapping, Sequence
from itertools import filterfalse
from typing import Generic, NamedTuple, TypeVar

from data_prep.notices import listed
from data_prep.sources.spelling import bare_label
from drm_tf.data.accounts import shared_start

K = TypeVar("K", bound=Hashable)

# For the kind of file in a folder, or the stage of the work.
STORAGE = (
    "video|vid|movie|film|footage|media|recording|clip|mp|mov|avi|data|dataset|file|source|input"
    "|output|export|annotation|annotated|label|labell?ed|coding|coded|elan|eaf|boris|project|study"
    "|original|orig|raw|corrected|correction|checked|reviewed|revised|fixed|edited|converted"
    "|compressed|processed|final|draft|done|old|new|backup|copy|copie|archive|extra|misc|other"
    "|more|all|timeline|prediction|reliability|version|batch|coder|rater|annotator|observer"
)
# For when, where or how it was filmed.
OCCASIONS = (
    "week|wk|day|month|year|session|sess?|visit|trial|take|run|round|part|phase|block|time|timepoint"
    "|wave|pre|post|pretest|posttest|before|after|baseline|follow|followup|up|pilot|morning"
    "|afternoon|evening|night|(mon|tues|wednes|thurs|fri|satur|sun)day|spring|fall|winter"
    "|cam|camera|gopro|view|left|right|front|back|head|room|site|lab|home|school|clinic|kitchen"
    "|office|park|garden|indoor|outdoor|scene|task|condition|control|treatment|group|cohort"
    "|experiment|exp|set|fold"
)
PEOPLE = "p|pp|participant|subject|subj|sub|person|patient|child|infant|family|dyad|pair|id"
_START, _END = r"(?<![^\W\d_])", r"(?![^\W\d_])"
DATE = (
    r"(?<!\d)(\d{4}[-_.]\d\d?([-_.]\d\d?)?|\d\d?[-_.]\d\d?[-_.]\d{2,4}|20\d\d[01]\d[0-3]\d)(?!\d)"
)
NO_PLACE = re.compile(rf"{_START}(({STORAGE})s?{_END}[ _(-]*\d*|v\d+)")
NO_PERSON = re.compile(
    rf"{DATE}|{NO_PLACE.pattern}|(\d+ ?)?{_START}({OCCASIONS})s?{_END}[ _-]*(\d+|[a-z]{_END})?"
    rf"|{_START}[tdw]\d{{1,2}}(?!\d)"
)
NUMBERED_PERSON = re.compile(rf"{_START}({PEOPLE})[ _-]?\d+[a-z]?{_END}", re.IGNORECASE)


class Subjects(NamedTuple, Generic[K]):
    """`groups` stay on one side of a split. They are `known` if they can only be people."""

    groups: dict[K, str]
    known: bool

    def describe(self, verbose: bool) -> str:
        names = sorted(set(self.groups.values()))
        if self.known or len(names) == 1:
            return f"Taking folders as {len(names)} subject(s): {listed(names, verbose)}"
        return (
            f"Keeping each of these folders on one side of a split: {listed(names, verbose)}. They "
            "may not be people. If they are, name them p1, p2 and so on, or use a list with a "
            "`subject` column."
        )


def is_storage(name: str) -> bool:
    """Whether a folder is named for the kind of file in it, such as `videos` or `corrected`."""
    return not _without(NO_PLACE, name)


def read_subjects(folders: Mapping[K, Sequence[str]], labels: Collection[str]) -> Subjects[K]:
    """The subject of each file or clip, given the folders above it, the outermost first."""
    classes = set(map(bare_label, labels))
    below = _below_shared(folders)
    numbered = {key: _numbered_person([*above, *folders[key]]) for key, above in below.items()}
    names = {
        key: [name for name in map(_person_in, above) if name and bare_label(name) not in classes]
        for key, above in below.items()
    }
    people = {key: numbered[key] or names[key][0] for key in folders if numbered[key] or names[key]}
    unnumbered = [names[key] for key in people if not numbered[key]]
    is_clear = len(people) == len(folders) and not _could_be_otherwise(unnumbered)
    # What was filmed on one occasion is alike too, and a person may have a name such as Park.
    places = {key: list(filterfalse(is_storage, above)) for key, above in below.items()}
    groups = {key: own[0] for key, own in places.items() if own} | people
    if len(set(map(bare_label, groups.values()))) < 2:
        return Subjects(people, known=False)
    return Subjects(groups, is_clear)


def people_in(folders: Mapping[K, Sequence[str]]) -> dict[K, str]:
    """As `read_subjects`, but only where a folder can't be anything but a person's."""
    subjects = read_subjects(folders, ())
    numbered = {key: _numbered_person(names) for key, names in folders.items()}
    return subjects.groups if subjects.known else numbered


def _below_shared(folders: Mapping[K, Sequence[str]]) -> dict[K, Sequence[str]]:
    shared = shared_start(folders.values())
    return {key: names[shared:] for key, names in folders.items()}


def _numbered_person(folders: Sequence[str]) -> str:
    return next((match[0] for match in map(NUMBERED_PERSON.search, folders) if match), "")


def _person_in(name: str) -> str:
    """What may be a person in a folder's name: `Ann` in `Ann week 2`, and nothing in `week 2`."""
    return _without(NO_PERSON, name) if NO_PERSON.search(_spaced(name)) else name


def _without(words: re.Pattern[str], name: str) -> str:
    return " ".join(re.findall(r"[^\W_]+", words.sub(" ", _spaced(name))))


def _spaced(name: str) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold()


def _could_be_otherwise(paths: Sequence[Sequence[str]]) -> bool:
    """Whether one person may be under two of the outer names."""
    outer_names = defaultdict(set)
    for path in paths:
        for name in path:
            outer_names[bare_label(name)].add(bare_label(path[0]))
    # `ann1`, `ann2` and `bob1` may be visits, where `mouse1` and `mouse2` are two mice.
    outer = {bare_label(path[0]) for path in paths}
    stems = {re.sub(r"[\W_]*\d+\)?$", "", name) for name in outer}
    are_visits = 1 < len(stems) < len(outer) or (len(stems) < len(outer) and bool(stems & outer))
    return are_visits or any(len(names) > 1 for names in outer_names.values())

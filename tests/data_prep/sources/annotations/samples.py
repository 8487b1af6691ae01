"""Small files as each annotation tool writes them, and what is read from them."""

import csv
import io
import json
import tempfile
from pathlib import Path

import pympi

from data_prep.clips import Request
from data_prep.sources.custom import read_custom
from data_prep.sources.spans import labels_as_csv

SPANS = [("a.mp4", "wave", 1, 2), ("a.mp4", "hug", 2.5, 4)]
NEW_TABULAR = """Observation id,Observation type,Source,Time offset (s),Media duration (s),Subject,\
Behavior,Modifier #1,Behavior type,Time,Media file name
{0},Ann,wave,,START,11.000,C:/v/a.mp4
{0},Ann,wave,,STOP,12.000,C:/v/a.mp4
{0},Bo,blink,,POINT,12.200,C:/v/a.mp4
{0},Bo,hug,warm,START,12.500,C:/v/a.mp4
{0},Bo,hug,warm,STOP,14.000,C:/v/a.mp4
""".format("one,Media file(s),player #1:C:/v/a.mp4|player #2:C:/v/b.wav,10.0,9.000|5.000")
OLD_TABULAR = (
    "Observation id,one\nPlayer #1,/v/a.mp4\nPlayer #2,/v/b.wav\nTime offset (s),10.0\n"
    + "variable,value\n" * 70
    + "Time,Media file path,Total length,Subject,Behavior,Status\n"
    "11,/v/a.mp4,9,,wave,START\n12,/v/a.mp4,9,,wave,STOP\n"
    "12.5,/v/a.mp4,9,,hug,START\n14,/v/a.mp4,9,,hug,STOP\n"
)
AGGREGATED = (
    "Observation id\tMedia file\tage\tSubject\tBehavior\tBehavior type\tStart (s)\tStop (s)\n"
    "one\ta.mp4\t3\tAnn\thug\tSTATE\t2.500\t4.000\none\ta.mp4\t3\tAnn\twave\tSTATE\t1.000\t2.000\n"
)


def eaf(tiers, *videos):
    """Written by another library. `tiers` holds milliseconds, and a video may have an origin."""
    document = pympi.Eaf()
    for video in videos:
        name, origin = (video, None) if isinstance(video, str) else video
        document.add_linked_file(
            f"file:///D:/study/{name}", None, "video/*", origin and str(origin)
        )
    for name, rows in tiers.items():
        document.add_tier(name)
        for row in rows:
            document.add_annotation(name, *row)
    with tempfile.TemporaryDirectory() as folder:
        document.to_file(Path(folder, "a.eaf"))
        return Path(folder, "a.eaf").read_text(encoding="utf-8")


def boris(**observations):
    kinds = {"wave": "State event", "hug": "State event with coding map", "blink": "Point event"}
    ethogram = {code: {"code": code, "type": kind} for code, kind in kinds.items()}
    return json.dumps({"behaviors_conf": ethogram, "observations": observations})


def observation(events, videos=("a.mp4",)):
    return {
        "type": "MEDIA",
        "file": {"1": videos, "2": ["microphone.wav"], "3": []},
        "media_info": {"length": dict.fromkeys(videos, 5)},
        "events": [[seconds, "", code, "", "", 7] for seconds, code in events],
    }


def ranges(label, start, end):
    return {"ranges": [{"start": start, "end": end}], "timelinelabels": [label]}


def annotation(*values, **more):
    results = [{"type": "timelinelabels", "from_name": "acts", "value": each} for each in values]
    return {"completed_by": 1, "result": results, **more}


def task(*annotations, video="/data/upload/3/0a1b2c3d-a.mp4"):
    return {"data": {"video": video, "note": "text"}, "annotations": annotations}


ACTS = {"acts": [(1000, 2000, "wave"), (2500, 4000, "hug")]}
EVENTS = [(1, "wave"), (2, "wave"), (2.2, "blink"), (2.5, "hug"), (4, "hug")]
RANGES = [ranges("hug", 26, 40), ranges("wave", 11, 20)]
VIA = {
    "attribute": {"1": {"aname": "acts", "type": 4, "options": {"0": "wave"}}},
    "file": {"7": {"fname": "a.mp4"}},
    "view": {"2": {"fid_list": [7]}},
    "metadata": {
        "x": {"vid": "2", "z": [1, 2], "av": {"1": "0"}},
        "y": {"vid": "2", "z": [2.5, 4], "av": {"1": "hug"}},
        "z": {"vid": "2", "z": [3], "av": {"1": "hug"}},
    },
}
SAMPLES = {
    "a.eaf": eaf(ACTS, "a.wav", "a.mp4"),
    "a.boris": boris(one=observation(EVENTS)),
    "new.csv": NEW_TABULAR,
    "old.csv": OLD_TABULAR,
    "aggregated.tsv": AGGREGATED,
    "via.json": json.dumps(VIA),
    "studio.json": json.dumps([task(annotation(*RANGES), annotation(was_cancelled=True))]),
    "min.json": json.dumps([{"film": "/data/local-files/?d=a.mp4", "id": 1, "acts": RANGES}]),
}


def rows(path, **options):
    _, *body = csv.reader(io.StringIO(labels_as_csv(Request("custom", path, **options))))
    return [(video, label, float(start), float(end)) for video, label, start, end, *_ in body]


def recordings(path, **options):
    return [each.recording for each in read_custom(Request("custom", path, **options)).recordings]

"""The end of `make demo`: its export labels a person whom it has not seen."""

import argparse
from pathlib import Path

from drm_tf import places
from drm_tf.cli import entry
from drm_tf.data.description import read_description

NEXT = """
Try next:
  make overlay DATASET=demo VIDEO={video}   # what the model sees
  make predict DATASET=demo VIDEO={video} FLAGS=--timeline   # a page to review
  make tensorboard   # the curves; the report is {report}
  make train DATASET=mine SOURCE=path/to/clips   # your own video: see docs/your-data.md"""


def verdict(video: Path, true: str, label: str, probability: float) -> str:
    mark = "" if label == true else f"  <- WRONG: it is {true}"
    return f"{video}: {label} ({probability:.0%}){mark}"


def finish(flags: argparse.Namespace) -> None:
    from drm_tf.serving.recognizer import Recognizer

    recognizer = Recognizer(places.EXPORTS / "demo")
    records = read_description(places.RECORDS / "demo")
    tested = set(records.fold(recognizer.card.fold).test)
    unseen = [clip for clip in records.clips if clip.id in tested]
    one_each = {clip.label: clip for clip in unseen if clip.group == unseen[0].group}
    print("Labelling clips of a person whom the model has not seen:")
    for label, clip in one_each.items():
        video = places.SOURCES / "demo" / f"{clip.id}.mp4"
        found = recognizer.classify(video)
        print(verdict(video, records.classes[label], found.label, found.probabilities[found.label]))
    print(NEXT.format(video=video, report=places.RUNS / "demo/report.html"))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.set_defaults(command=finish)
    entry.run(parser)

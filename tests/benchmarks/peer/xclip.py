"""What people would use instead: `transformers`' X-CLIP, and a logistic regression over time.

It runs in an environment of its own, and answers in JSON:

    xclip.py float32|bfloat16 label VIDEO ROUNDS    the seconds for one clip, after a first one
    xclip.py float32|bfloat16 score FOLDS.json      the mean accuracy over the folds
"""

import json
import sys
import time
from collections import defaultdict
from pathlib import Path

import av
import numpy as np
import torch
from transformers import XCLIPModel

NAME, REVISION = "microsoft/xclip-base-patch32", "a2e27a78a2b5d802e894b8a1ef14f3a8ce490963"
FRAMES, SIDE = 8, 224
MEAN, DEVIATION = torch.tensor([0.485, 0.456, 0.406]), torch.tensor([0.229, 0.224, 0.225])


def read_clips(path, spans):
    """Eight centre crops for each (start, seconds), from one pass. None means the whole file."""
    with av.open(path) as container:
        stream = container.streams.video[0]
        stream.thread_type = "AUTO"
        whole = (0, stream.frames / stream.average_rate)
        wanted = defaultdict(list)
        for place, span in enumerate(spans):
            start, seconds = span or whole
            for share in (np.arange(FRAMES) + 0.5) / FRAMES:
                wanted[int((start + share * seconds) * stream.average_rate)].append(place)
        clips = [[] for _ in spans]
        for number, frame in enumerate(container.decode(stream)):
            for place in wanted.get(number, ()):
                scale = SIDE / min(frame.width, frame.height)
                width, height = round(frame.width * scale), round(frame.height * scale)
                image = frame.to_ndarray(format="rgb24", width=width, height=height)
                top, left = (height - SIDE) // 2, (width - SIDE) // 2
                clips[place].append(image[top : top + SIDE, left : left + SIDE])
    return [np.stack(clip + clip[-1:] * (FRAMES - len(clip))) for clip in clips]


@torch.inference_mode()
def describe(model, clip):
    """The frames' class tokens over time: their mean, their deviation and two cosine terms."""
    pixels = ((torch.from_numpy(clip) / 255 - MEAN) / DEVIATION).permute(0, 3, 1, 2)
    tokens = model(pixel_values=pixels.to(model.dtype)).pooler_output.float().numpy()
    cosines = np.cos(np.pi * np.outer(range(3), np.arange(FRAMES) + 0.5) / FRAMES)
    return np.r_[(cosines @ tokens).ravel(), tokens.std(axis=0)]


def label(model, video, rounds):
    times = []
    for _ in range(int(rounds) + 1):
        began = time.perf_counter()
        [clip] = read_clips(video, [None])
        read = time.perf_counter()
        describe(model, clip)
        times.append((time.perf_counter() - began, time.perf_counter() - read))
    return dict(zip(("file", "frames"), np.median(times[1:] or times, axis=0), strict=True))


def score(model, listing):
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    listed = json.loads(Path(listing).read_text())
    by_file, features, labels = defaultdict(dict), {}, listed["labels"]
    for name, (path, span) in listed["clips"].items():
        by_file[path][name] = span
    for path, spans in by_file.items():
        for name, clip in zip(spans, read_clips(path, list(spans.values())), strict=True):
            features[name] = describe(model, clip)
    scores = []
    for train, test in listed["folds"]:
        regression = make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000))
        regression.fit([features[name] for name in train], [labels[name] for name in train])
        scores.append(regression.score([features[n] for n in test], [labels[n] for n in test]))
    return {"accuracy": np.mean(scores)}


if __name__ == "__main__":
    precision, task, *arguments = sys.argv[1:]
    # XCLIPVisionModel finds none of this checkpoint's weights, and would run with random ones.
    whole = XCLIPModel.from_pretrained(NAME, revision=REVISION, dtype=getattr(torch, precision))
    print(json.dumps({"label": label, "score": score}[task](whole.vision_model.eval(), *arguments)))

"""Fold results with chosen predictions."""

from drm_tf.runs.results import ClipResult, FoldResult


def fold_result(labels, predicted, fold="1", classes=3, sureness=0.8):
    rest = (1 - sureness) / (classes - 1)
    predictions = tuple(
        ClipResult(
            f"{fold}-{n}", label, tuple(sureness if k == guess else rest for k in range(classes))
        )
        for n, (label, guess) in enumerate(zip(labels, predicted, strict=True))
    )
    return FoldResult(fold, 10, 0, (), predictions, {})

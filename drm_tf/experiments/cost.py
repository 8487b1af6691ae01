"""Multiply-adds of labelling one clip (Table 5), counted on the graph that does it."""

import math
from collections.abc import Iterable

import tensorflow as tf

from drm_tf.data.optical_flow import STACK_CHANNELS, STACK_STARTS
from drm_tf.data.sampling import FRAMES
from drm_tf.models import DualRelationModel
from drm_tf.models.encoders import Tensors
from drm_tf.models.modern import ModernModel
from drm_tf.settings import InputSettings

FLOPS_PER_MULTIPLY_ADD = 2
COUNTED = ("backbone", "correlation", "attention", "motion", "solver", "head")


def multiply_adds(model: DualRelationModel, size: InputSettings) -> dict[str, int]:
    """By module. Convolutions and matrix products count, and elementwise ops don't."""

    def label(views: list[Tensors]) -> tf.Tensor | Tensors:
        found = [*map(model.encode, views)]
        # A ridge head's size follows its fit, and its cost is a thousandth of the backbone's.
        return found[0] if isinstance(model, ModernModel) else model.classify(found)

    traced = tf.function(label, autograph=False).get_concrete_function(
        [_one_clip(size)] * model.views
    )
    counts = dict.fromkeys(COUNTED, 0)
    for op in needed_ops(traced.outputs):
        # Eq. 2's pooling is the encoder's own, and goes with the attention that it serves.
        scopes = (scope.partition("_")[0] for scope in op.name.split("/"))
        module = next((name for name in scopes if name in COUNTED), "attention")
        counts[module] += _count(op)
    # The graph hides recurrent steps in a loop. Each step uses every kernel once.
    kernels = [each for each in model.head.weights if "/lstm" in each.path and each.ndim == 2]
    counts["head"] += model.head.steps * sum(math.prod(each.shape) for each in kernels)
    return {module: count for module, count in counts.items() if count}


def needed_ops(outputs: Iterable[tf.Tensor]) -> set[tf.Operation]:
    """The ops that run to give these tensors. TensorFlow drops a graph's others."""
    needed: set[tf.Operation] = set()
    waiting = [tensor.op for tensor in outputs]
    while waiting:
        if (op := waiting.pop()) not in needed:
            needed.add(op)
            waiting += [tensor.op for tensor in op.inputs]
    return needed


def _one_clip(size: InputSettings) -> dict[str, tf.TensorSpec]:
    sides = (size.height, size.width)
    if size.optical_flow:
        return {"frames": tf.TensorSpec((1, len(STACK_STARTS), *sides, STACK_CHANNELS))}
    frames = tf.TensorSpec((1, FRAMES, *sides, 3), tf.uint8)
    return {"frames": frames, "reference_masks": tf.TensorSpec((1, FRAMES, *sides, 1))}


def _count(op: tf.Operation) -> int:
    shapes = [tensor.shape for tensor in op.inputs]
    if "/lstm" in op.name:  # Counted from its weights.
        return 0
    if op.type == "Conv2D":
        return int(op.outputs[0].shape.num_elements() * shapes[1][:3].num_elements())
    if op.type in ("MatMul", "BatchMatMulV2"):
        transposed = op.get_attr("transpose_a" if op.type == "MatMul" else "adj_x")
        return int(op.outputs[0].shape.num_elements() * shapes[0][-2 if transposed else -1])
    if op.type == "Einsum":
        letters = op.get_attr("equation").decode().partition("->")[0].replace(",", "")
        sizes = dict(zip(letters, (size for shape in shapes for size in shape), strict=True))
        return math.prod(sizes.values())
    return 0

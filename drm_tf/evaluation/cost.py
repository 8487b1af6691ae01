"""Multiply-adds of labelling one clip (Table 5), counted on the graph that does it."""

import math

import tensorflow as tf

from drm_tf.data.optical_flow import FIELDS_PER_STACK, STACK_STARTS
from drm_tf.data.sampling import FRAMES
from drm_tf.models.model import Model

FLOPS_PER_MULTIPLY_ADD = 2


def multiply_adds(model: Model) -> dict[str, int]:
    """By module. Convolutions and matrix products count, and elementwise ops don't."""
    names = list(model.head.sizes)
    moving = [name for name in names if name.endswith("motion")]
    reads = {
        "backbone": [f"{prefix}deep_map" for prefix in model.view_prefixes],
        "correlation": [f"{prefix}correlation" for prefix in model.view_prefixes if moving],
        "attention": [name for name in names if name not in moving],
        "motion": moving,
    }
    counts: dict[str, int] = {}

    @tf.function(autograph=False)
    def trace(batch: dict[str, tf.Tensor]) -> None:
        def charge(module: str) -> None:
            total = sum(map(_count, tf.compat.v1.get_default_graph().get_operations()))
            counts[module] = total - sum(counts.values())

        found = model.analyze(batch)
        for module, results in reads.items():
            for name in results:
                found[name]  # Its first use adds its ops to the graph.
            charge(module)
        model.logits(found)
        charge("head")

    trace.get_concrete_function(_one_clip(model))
    # The graph hides recurrent steps in a loop. Each step uses every kernel once.
    if hasattr(model.head, "lstm"):
        kernels = sum(math.prod(each.shape) for each in model.head.lstm.weights if each.ndim == 2)
        counts["head"] += kernels * (FRAMES if model.is_baseline else FRAMES - 1)
    return counts


def _one_clip(model: Model) -> dict[str, tf.TensorSpec]:
    size = (model.settings.input.height, model.settings.input.width)
    if model.settings.input.optical_flow:
        return {"flow_stacks": tf.TensorSpec((1, len(STACK_STARTS), *size, 2 * FIELDS_PER_STACK))}
    frames = tf.TensorSpec((1, FRAMES, *size, 3), tf.uint8)
    masks = {"reference_masks": tf.TensorSpec((1, FRAMES, *size, 1))}
    return masks | {f"{prefix}frames": frames for prefix in model.view_prefixes}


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

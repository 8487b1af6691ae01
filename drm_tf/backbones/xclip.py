"""X-CLIP's vision tower (Ni et al., 2022), with each frame taken as a clip of one."""

from collections.abc import Callable
from typing import Any

import keras
import numpy as np
from keras import layers, ops

from drm_tf.backbones.base import IMAGENET_DEVIATION, IMAGENET_MEAN, Backbone, pretrained_tensors
from drm_tf.hub import PUBLISHED_XCLIP, RANDOM
from drm_tf.layers.maps import Shape, Tensor

PATCH, GRID = 32, 7
TOKENS = 1 + GRID * GRID
NORM_EPSILON = 1e-5
# The activation is x * sigmoid(1.702 x).
GATE_SLOPE = 1.702


@keras.saving.register_keras_serializable("drm_tf")
class XClip(Backbone):
    """A ViT with patches of 32 pixels. The defaults are `microsoft/xclip-base-patch32`'s.

    Takes RGB `[images, height, width, 3]` in 0 to 255, and stretches it to 224x224. Returns
    float32 `summary` `[images, width]`, the last class token, and `stride32`
    `[images, 7, 7, width]`, the patch tokens half way up, where they still describe their own
    patch. `stride32_late` has them three quarters of the way up. All pass through the last norm.
    Only the matrix products follow the dtype policy: the norms and the residual stream are always
    float32.

    Args:
        width: The size of a token.
        depth: The number of layers.
        heads: Attention heads in each layer.
    """

    runs_in_bfloat16 = True

    def __init__(self, width: int = 768, depth: int = 12, heads: int = 12, **kwargs: Any) -> None:
        # Casting the pixels to half precision would round them before they are centred.
        super().__init__(**{**kwargs, "autocast": False})
        if heads < 1 or width % heads:
            raise ValueError(f"`heads` must divide `width`, got {heads} and {width}.")
        if depth < 2:
            raise ValueError(f"`depth` must be at least 2, got {depth}.")
        self.width, self.depth, self.heads = width, depth, heads
        self.channels = {"stride32": width, "stride32_late": width, "summary": width}
        own = {"dtype": self.dtype_policy}
        self.embed = layers.Dense(width, use_bias=False, name="embed", **own)
        self.first_norm, self.last_norm = _norm("first_norm", width), _norm("last_norm", width)
        # Nothing reads the last layer's patch tokens.
        kept = [TOKENS] * (depth - 1) + [1]
        self.blocks = [_TowerLayer(heads, kept[n], name=f"layer{n}", **own) for n in range(depth)]
        self.build((None, None, None, 3))

    def build(self, input_shape: Shape) -> None:
        if self.embed.built:
            return
        tokens = (None, TOKENS, self.width)
        self.embed.build((None, PATCH * PATCH * 3))
        # The first row also holds the class token's own embedding.
        self.positions = self.add_weight(
            shape=tokens[1:], dtype="float32", autocast=False, name="positions"
        )
        for block in self.blocks:
            block.build(tokens)

    def preprocess(self, images: Tensor) -> Tensor:
        """To normalised patches, `[images * 49, 32 * 32 * 3]`."""
        pixels = ops.image.resize(ops.cast(images, "float32"), (GRID * PATCH, GRID * PATCH))
        rows = ops.reshape(pixels, (-1, GRID, PATCH, GRID, PATCH * 3))
        rows = (rows - np.tile(IMAGENET_MEAN, PATCH)) * np.tile(1 / IMAGENET_DEVIATION, PATCH)
        return ops.reshape(ops.transpose(rows, (0, 1, 3, 2, 4)), (-1, PATCH * PATCH * 3))

    def call(self, images: Tensor) -> dict[str, Tensor]:
        patches = self.preprocess(images)
        tokens = ops.reshape(_widen(self.embed(patches)), (-1, GRID * GRID, self.width))
        tokens = ops.pad(tokens, ((0, 0), (1, 0), (0, 0))) + self.positions
        tokens = _by_rows(self.first_norm, tokens)
        after = [tokens]
        for block in self.blocks:
            after.append(block(after[-1]))

        def cells(layer: int) -> Tensor:
            patches = _by_rows(self.last_norm, after[layer][:, 1:])
            return ops.reshape(patches, (-1, GRID, GRID, self.width))

        return {
            "stride32": cells(self.depth // 2),
            "stride32_late": cells(self.depth * 3 // 4),
            "summary": self.last_norm(after[-1][:, 0]),
        }

    def load_pretrained(self, weights: str) -> None:
        if weights != RANDOM:
            with pretrained_tensors(weights, PUBLISHED_XCLIP) as tensors:
                self.load_tensors(tensors.get_tensor)

    def load_tensors(self, tensors: Callable[[str], np.ndarray]) -> None:
        """Asks for tensors by the hub's names, and only for those that this tower needs."""
        source = _Checkpoint(tensors, "vision_model")
        kernel = source.read("embeddings.patch_embedding.weight").transpose(2, 3, 1, 0)
        self.embed.set_weights([kernel.reshape(-1, kernel.shape[-1])])
        positions = source.read("embeddings.position_embedding.weight").copy()
        positions[0] += source.read("embeddings.class_embedding")
        self.positions.assign(positions)
        self.first_norm.set_weights(source.pair("pre_layernorm"))
        self.last_norm.set_weights(source.pair("post_layernorm"))
        for number, block in enumerate(self.blocks):
            block.load(_Checkpoint(tensors, f"vision_model.encoder.layers.{number}"))

    def compute_output_shape(self, input_shape: Shape) -> dict[str, Shape]:
        cells = (input_shape[0], GRID, GRID, self.width)
        return {"stride32": cells, "stride32_late": cells, "summary": (cells[0], self.width)}

    def get_config(self) -> dict[str, Any]:
        own = {"width": self.width, "depth": self.depth, "heads": self.heads}
        return {**super().get_config(), **own}


class _Checkpoint:
    """The tensors under one prefix."""

    def __init__(self, tensors: Callable[[str], np.ndarray], prefix: str) -> None:
        self.tensors, self.prefix = tensors, prefix

    def read(self, name: str) -> np.ndarray:
        return np.asarray(self.tensors(f"{self.prefix}.{name}"), "float32")

    def pair(self, name: str) -> list[np.ndarray]:
        """A norm's scale and offset, or a dense layer's kernel and bias, as Keras lays them out."""
        return [self.read(f"{name}.weight").T, self.read(f"{name}.bias")]


class _TowerLayer(layers.Layer):
    """One transformer layer, whose tokens also attend to a message made from the class token.

    Takes `[images, 50, width]`, and returns the first `kept` tokens.
    """

    def __init__(self, heads: int, kept: int, **kwargs: Any) -> None:
        super().__init__(autocast=False, **kwargs)
        self.heads, self.kept = heads, kept

    def build(self, input_shape: Shape) -> None:
        width = input_shape[-1]

        def dense(name: str, inputs: int = width, outputs: int = width) -> layers.Dense:
            layer = layers.Dense(outputs, name=name, dtype=self.dtype_policy)
            layer.build((None, inputs))
            return layer

        self.message, self.message_norm = dense("message"), _norm("message_norm", width)
        self.message_update = dense("message_update")
        self.attention_norm = _norm("attention_norm", width)
        self.query, self.key, self.value = dense("query"), dense("key"), dense("value")
        self.merge = dense("merge")
        self.mlp_norm = _norm("mlp_norm", width)
        self.expand = dense("expand", outputs=4 * width)
        self.contract = dense("contract", inputs=4 * width)

    def call(self, tokens: Tensor) -> Tensor:
        width = tokens.shape[-1]
        message = _widen(self.message(tokens[:, 0]))
        message += _widen(self.message_update(self.message_norm(message)))
        attended = self._attend(ops.concatenate([tokens, message[:, None]], axis=1))
        # With two axes, a product and its bias run as one kernel.
        rows = ops.reshape(tokens[:, : self.kept], (-1, width)) + _widen(attended)
        rows += _widen(self.contract(ops.silu(self.expand(self.mlp_norm(rows)))))
        return ops.reshape(rows, (-1, self.kept, width))

    def _attend(self, tokens: Tensor) -> Tensor:
        """`[images, count, width]` to the kept tokens' updates, `[images * kept, width]`."""
        count, width = tokens.shape[1:]
        rows = ops.cast(self.attention_norm(ops.reshape(tokens, (-1, width))), self.compute_dtype)
        by_head = (-1, count, self.heads, width // self.heads)
        query, key, value = (
            ops.transpose(ops.reshape(project(rows), by_head), (0, 2, 1, 3))
            for project in (self.query, self.key, self.value)
        )
        scores = ops.matmul(query, ops.swapaxes(key, 2, 3))
        weights = ops.cast(ops.softmax(_widen(scores)), value.dtype)
        mixed = ops.transpose(ops.matmul(weights, value), (0, 2, 1, 3))
        return self.merge(ops.reshape(mixed[:, : self.kept], (-1, width)))

    def load(self, source: _Checkpoint) -> None:
        """Folds into the weights whatever is the same at every call."""
        # A lone message attends only to itself, which leaves two linear maps in a row.
        value_kernel, value_bias = source.pair("message_attn.v_proj")
        out_kernel, out_bias = source.pair("message_attn.out_proj")
        update = [value_kernel @ out_kernel, value_bias @ out_kernel + out_bias]
        self.message_update.set_weights(update)
        head_size = self.query.units // self.heads
        self.query.set_weights([each * head_size**-0.5 for each in source.pair("self_attn.q_proj")])
        # x * sigmoid(a x) = silu(a x) / a.
        self.expand.set_weights([each * GATE_SLOPE for each in source.pair("mlp.fc1")])
        kernel, bias = source.pair("mlp.fc2")
        self.contract.set_weights([kernel / GATE_SLOPE, bias])
        for layer, name in [
            (self.message, "message_fc"),
            (self.message_norm, "message_ln"),
            (self.attention_norm, "layer_norm1"),
            (self.key, "self_attn.k_proj"),
            (self.value, "self_attn.v_proj"),
            (self.merge, "self_attn.out_proj"),
            (self.mlp_norm, "layer_norm2"),
        ]:
            layer.set_weights(source.pair(name))


def _norm(name: str, width: int) -> layers.LayerNormalization:
    """A built float32 norm of `[rows, width]`."""
    layer = layers.LayerNormalization(epsilon=NORM_EPSILON, dtype="float32", name=name)
    layer.build((None, width))
    return layer


def _by_rows(layer: layers.Layer, tokens: Tensor) -> Tensor:
    count, width = tokens.shape[1:]
    return ops.reshape(layer(ops.reshape(tokens, (-1, width))), (-1, count, width))


def _widen(values: Tensor) -> Tensor:
    return ops.cast(values, "float32")

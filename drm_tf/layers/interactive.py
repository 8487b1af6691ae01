"""The interactive LSTM (Section 4)."""

from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
from keras import layers, ops

from drm_tf.layers.maps import Shape, Tensor


@keras.saving.register_keras_serializable("drm_tf")
class InteractiveCell(layers.Layer):
    """One step of the two symmetrical LSTM blocks (Eqs. 7-10), for `keras.layers.RNN`.

    The input is the ego and exo features joined, in equal halves. The output is F_ego and F_exo
    joined, `[batch, 2 * units]`. The states are F_ego, c_ego, F_exo and c_exo.

    Args:
        units: The size of each block's state.
        coupled: Whether each block sees the other's state. Without it they are two plain LSTMs.
    """

    def __init__(self, units: int = 256, coupled: bool = True, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        if units < 1:
            raise ValueError(f"`units` must be positive, got {units}.")
        self.units, self.coupled = units, coupled
        self.state_size = [units] * 4
        self.output_size = 2 * units
        self.ego = _Block(units, coupled, name="ego", dtype=self.dtype_policy)
        self.exo = _Block(units, coupled, name="exo", dtype=self.dtype_policy)

    def build(self, input_shape: Shape) -> None:
        if input_shape[-1] % 2:
            raise ValueError(
                f"The input joins two features of one size, but its size is {input_shape[-1]}."
            )
        self.ego.build((None, input_shape[-1] // 2))
        self.exo.build((None, input_shape[-1] // 2))

    def call(self, inputs: Tensor, states: Sequence[Tensor]) -> tuple[Tensor, list[Tensor]]:
        ego_feature, exo_feature = ops.split(inputs, 2, axis=-1)
        ego_state, ego_memory, exo_state, exo_memory = states
        ego = self.ego(ego_feature, ego_state, ego_memory, exo_state)
        exo = self.exo(exo_feature, exo_state, exo_memory, ego_state)
        return ops.concatenate([ego[0], exo[0]], axis=-1), [*ego, *exo]

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "units": self.units, "coupled": self.coupled}


class _Block(layers.Layer):
    """One person's block, with the gates fused in the paper's order: i, o, g, a."""

    def __init__(self, units: int, coupled: bool, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.units, self.coupled = units, coupled

    def build(self, feature_shape: Shape) -> None:
        gates = 4 * self.units
        self.kernel = self.add_weight(shape=(feature_shape[-1], gates), name="kernel")
        self.recurrent_kernel = self.add_weight(
            shape=(self.units, gates), initializer="orthogonal", name="recurrent_kernel"
        )
        self.bias = self.add_weight(shape=(gates,), initializer=_open_forget_gate, name="bias")
        if self.coupled:
            self.dual_kernel = self.add_weight(shape=(self.units, gates), name="dual_kernel")
            self.dual_bias = self.add_weight(shape=(gates,), initializer="zeros", name="dual_bias")

    def call(
        self, feature: Tensor, state: Tensor, memory: Tensor, dual_state: Tensor
    ) -> tuple[Tensor, Tensor]:
        gates = ops.matmul(feature, self.kernel) + ops.matmul(state, self.recurrent_kernel)
        if self.coupled:
            gates += ops.relu(ops.matmul(dual_state, self.dual_kernel) + self.dual_bias)  # Eq. 8
        i, o, g, a = ops.split(gates + self.bias, 4, axis=-1)  # Eq. 7
        memory = ops.sigmoid(i) * ops.tanh(a) + ops.sigmoid(g) * memory  # Eq. 9
        return ops.sigmoid(o) * ops.tanh(memory), memory  # Eq. 10


def _open_forget_gate(shape: Shape, dtype: str | None = None) -> Tensor:
    return ops.convert_to_tensor(np.repeat([0.0, 0.0, 1.0, 0.0], shape[0] // 4), dtype)


def plain_lstm(units: int, **kwargs: Any) -> layers.RNN:
    """An LSTM without the cuDNN kernel, which neither XLA nor a CPU can run."""
    return layers.RNN(layers.LSTMCell(units, name="cell", dtype=kwargs.get("dtype")), **kwargs)


@keras.saving.register_keras_serializable("drm_tf")
class InteractiveLSTM(layers.Layer):
    """The symmetrical blocks, followed by the relation branch (Eqs. 7-14).

    Takes `[ego, exo]`, each `[batch, steps, size]`. Returns R_N `[batch, units]` or, without the
    relation branch, the blocks' last states joined `[batch, 2 * units]`.

    Args:
        block_dropout: The share of the blocks' outputs that training drops, afresh at each step.
        relation_dropout: The same for the relation branch's output.
    """

    def __init__(
        self,
        units: int = 256,
        coupled: bool = True,
        relation: bool = True,
        block_dropout: float = 0.0,
        relation_dropout: float = 0.0,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.units, self.coupled, self.relation = units, coupled, relation
        self.block_dropout, self.relation_dropout = block_dropout, relation_dropout
        own = {"dtype": self.dtype_policy}
        cell = InteractiveCell(units, coupled, name="cell", **own)
        self.blocks = layers.RNN(cell, return_sequences=relation, name="blocks", **own)
        if relation:
            self.relation_branch = plain_lstm(units, name="relation", **own)
        self.seeds = keras.random.SeedGenerator()

    def build(self, input_shape: Sequence[Shape]) -> None:
        ego, exo = input_shape
        if ego[-1] != exo[-1]:
            raise ValueError(f"Ego and exo must have one size, got {ego[-1]} and {exo[-1]}.")
        self.blocks.build((*ego[:-1], 2 * ego[-1]))
        if self.relation:
            self.relation_branch.build((*ego[:-1], self.units))

    def call(self, inputs: Sequence[Tensor], training: bool = False) -> Tensor:
        def drop(values: Tensor, rate: float) -> Tensor:
            active = training and rate
            return keras.random.dropout(values, rate, seed=self.seeds) if active else values

        states = drop(self.blocks(ops.concatenate(inputs, axis=-1)), self.block_dropout)
        if not self.relation:
            return states
        ego, exo = ops.split(states, 2, axis=-1)
        return drop(self.relation_branch(ops.tanh(ego + exo)), self.relation_dropout)  # Eqs. 11-14

    def compute_output_shape(self, input_shape: Sequence[Shape]) -> Shape:
        return (input_shape[0][0], self.units if self.relation else 2 * self.units)

    def get_config(self) -> dict[str, Any]:
        own = ("units", "coupled", "relation", "block_dropout", "relation_dropout")
        return {**super().get_config(), **{name: getattr(self, name) for name in own}}

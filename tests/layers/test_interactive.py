import keras
import numpy as np
import pytest
from scipy.special import expit as sigmoid

from drm_tf.layers import InteractiveCell, InteractiveLSTM
from tests.tiny import randomize

EGO, EXO = np.random.default_rng(0).normal(size=(2, 3, 6, 5)).astype("float32")


def blocks_by_the_paper(cell):
    """F_ego and F_exo at every step (Eqs. 7-10)."""
    state, memory = np.zeros((2, 2, len(EGO), cell.units))
    history = []
    for step in range(EGO.shape[1]):
        before = state.copy()
        for n, (block, features) in enumerate([(cell.ego, EGO), (cell.exo, EXO)]):
            gates = features[:, step] @ block.kernel.numpy() + block.bias.numpy()
            gates += before[n] @ block.recurrent_kernel.numpy()
            if cell.coupled:
                dual = before[1 - n] @ block.dual_kernel.numpy() + block.dual_bias.numpy()
                gates += np.maximum(dual, 0)
            i, o, g, a = np.split(gates, 4, axis=-1)
            memory[n] = sigmoid(i) * np.tanh(a) + sigmoid(g) * memory[n]
            state[n] = sigmoid(o) * np.tanh(memory[n])
        history.append(state.copy())
    return np.stack(history, axis=2)


def lstm_by_hand(cell, sequence):
    state = memory = np.zeros((len(sequence), cell.units))
    for inputs in sequence.swapaxes(0, 1):
        gates = inputs @ cell.kernel.numpy() + state @ cell.recurrent_kernel.numpy()
        i, g, a, o = np.split(gates + cell.bias.numpy(), 4, axis=-1)
        memory = sigmoid(i) * np.tanh(a) + sigmoid(g) * memory
        state = sigmoid(o) * np.tanh(memory)
    return state


@pytest.mark.parametrize("coupled", [True, False])
def test_the_cell_follows_equations_7_to_10(coupled):
    rnn = keras.layers.RNN(InteractiveCell(4, coupled), return_sequences=True)
    rnn.build((None, None, 10))
    randomize(rnn, scale=0.7)
    expected = np.concatenate(blocks_by_the_paper(rnn.cell), axis=-1)
    np.testing.assert_allclose(rnn(np.concatenate([EGO, EXO], -1)), expected, atol=1e-5)


@pytest.mark.parametrize("relation", [True, False])
def test_the_relation_branch_follows_equations_11_to_14(relation):
    layer = InteractiveLSTM(4, relation=relation)
    layer.build([EGO.shape, EXO.shape])
    randomize(layer, scale=0.7)
    ego, exo = blocks_by_the_paper(layer.blocks.cell)
    if relation:
        expected = lstm_by_hand(layer.relation_branch.cell, np.tanh(ego + exo))
    else:
        expected = np.concatenate([ego[:, -1], exo[:, -1]], axis=-1)
    np.testing.assert_allclose(layer([EGO, EXO]), expected, atol=1e-5)


def test_an_input_that_cannot_be_halved_is_named():
    with pytest.raises(ValueError, match="its size is 7"):
        InteractiveCell(4).build((None, 7))

"""X-CLIP's text tower, in NumPy. It runs once for each wording, so it isn't worth converting."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
from scipy import special
from tokenizers import Tokenizer, Truncation

DEPTH, HEADS, MAX_TOKENS = 12, 8, 77
NORM_EPSILON, GATE_SLOPE = 1e-5, 1.702


def text_directions(texts: Sequence[str], weights: Path, tokenizer_file: Path) -> np.ndarray:
    """`[texts, 768]`. Its product with a class token says how well each text fits that picture."""
    tokenizer = Tokenizer.from_file(tokenizer_file)
    tokenizer.truncation = Truncation(max_length=MAX_TOKENS)
    encode = tokenizer.compile().encode
    with safetensors.safe_open(weights, "numpy") as tensors:
        embeddings = _embed([encode(text).ids for text in texts], tensors)
        embeddings /= np.linalg.norm(embeddings, axis=1, keepdims=True)
        return embeddings @ tensors.get_tensor("visual_projection.weight")


def _embed(texts: Sequence[Sequence[int]], tensors: Any) -> np.ndarray:
    """All texts' tokens are rows of one array, and each attends to the earlier ones of its text."""

    def read(name: str) -> np.ndarray:
        return tensors.get_tensor(f"text_model.{name}").astype("float32", copy=False)

    def dense(rows: np.ndarray, name: str) -> np.ndarray:
        return rows @ read(f"{name}.weight").T + read(f"{name}.bias")

    def norm(rows: np.ndarray, name: str) -> np.ndarray:
        centred = rows - rows.mean(axis=1, keepdims=True)
        centred /= np.sqrt(centred.var(axis=1, keepdims=True) + NORM_EPSILON)
        return centred * read(f"{name}.weight") + read(f"{name}.bias")

    vocabulary = tensors.get_slice("text_model.embeddings.token_embedding.weight")
    positions, ends = read("embeddings.position_embedding.weight"), np.cumsum([*map(len, texts)])
    rows = np.concatenate([vocabulary[token : token + 1] for text in texts for token in text])
    rows = rows + np.concatenate([positions[: len(text)] for text in texts])
    for layer in map("encoder.layers.{}".format, range(DEPTH)):
        normed = norm(rows, f"{layer}.layer_norm1")
        projected = np.stack([dense(normed, f"{layer}.self_attn.{each}_proj") for each in "qkv"])
        attended = np.concatenate([_attend(*own) for own in np.split(projected, ends[:-1], axis=1)])
        rows += dense(attended, f"{layer}.self_attn.out_proj")
        hidden = dense(norm(rows, f"{layer}.layer_norm2"), f"{layer}.mlp.fc1")
        rows += dense(hidden * special.expit(GATE_SLOPE * hidden), f"{layer}.mlp.fc2")
    return norm(rows[ends - 1], "final_layer_norm") @ tensors.get_tensor("text_projection.weight").T


def _attend(*projected: np.ndarray) -> np.ndarray:
    """From one text's queries, keys and values, each `[tokens, width]`, to that shape."""
    query, key, value = (each.reshape(len(each), HEADS, -1).swapaxes(0, 1) for each in projected)
    scores = query @ key.swapaxes(1, 2) * query.shape[2] ** -0.5
    shares = special.softmax(np.where(np.tri(query.shape[1], dtype=bool), scores, -np.inf), axis=2)
    return (shares @ value).swapaxes(0, 1).reshape(projected[0].shape)

"""Terms and tiles in the space that a vision-language model gives them both."""

from collections.abc import Sequence
from contextlib import closing
from typing import Any

import numpy as np

from histo_assets.encoders.embedding import encode_tiles
from histo_assets.encoders.runtime import Encoder
from histo_assets.encoders.spec import EncoderSpec
from histo_assets.errors import HistoError, import_extra
from histo_assets.recipe import Tiling
from histo_assets.slides.base import Slide
from histo_assets.slides.tiles import Tiles

_BATCH = 32
_CONCH_TOKENS = 127
"""Its context is 128, and the model puts its class token in the last place."""


def mean_directions(
    slide: Slide, tiles: Tiles, tiling: Tiling, encoders: Sequence[Encoder]
) -> list[np.ndarray]:
    """Each encoder's mean of unit tile vectors.

    Its product with a term's unit vector is the mean cosine over tiles, so new terms need no slide read.
    """
    with closing(encode_tiles(slide, tiles, tiling, encoders)) as batches:
        by_encoder = zip(*(features for _, features in batches), strict=True)
        return [_unit(np.vstack(parts)).mean(axis=0) for parts in by_encoder]


def term_directions(spec: EncoderSpec, prompts: list[str]) -> np.ndarray:
    """A unit vector for each prompt."""
    import torch

    from histo_assets.encoders.loading import loading

    with loading(spec):
        tokens, encode = (_conch if spec.loader == "conch" else _clip)(spec, prompts)
    with torch.no_grad():
        return _unit(np.vstack([encode(batch).numpy() for batch in tokens.split(_BATCH)]))


def _clip(spec: EncoderSpec, prompts: list[str]) -> tuple[Any, Any]:
    from histo_assets.encoders.loaders import transformers_model
    from histo_assets.encoders.weights import model_folder

    model, folder = transformers_model(spec), model_folder(spec)
    # Given no vocabulary, transformers makes an empty one, and every term reads alike.
    if not any((folder / name).exists() for name in ("tokenizer.json", "vocab.json")):
        raise HistoError(f"{folder} lacks the tokenizer's files, which text scores need.")
    tokenizer = import_extra("transformers", "transformers").CLIPTokenizer.from_pretrained(folder)
    _check_lengths(spec, tokenizer, prompts, model.config.text_config.max_position_embeddings)
    tokens = tokenizer(prompts, padding=True, return_tensors="pt")["input_ids"]
    # Attention is causal and the output is read at the end token, so padding needs no mask.
    return tokens, lambda batch: model.text_projection(model.text_model(batch).pooler_output)


def _conch(spec: EncoderSpec, prompts: list[str]) -> tuple[Any, Any]:
    from histo_assets.encoders.loaders import conch_model, conch_package

    model, tokenizer = conch_model(spec), conch_package().get_tokenizer()
    _check_lengths(spec, tokenizer, prompts, _CONCH_TOKENS)
    # The package's own `tokenize` calls a method that transformers 5 no longer has.
    tokens = tokenizer(prompts, padding="max_length", max_length=_CONCH_TOKENS + 1, return_tensors="pt")
    return tokens["input_ids"], model.encode_text


def _check_lengths(spec: EncoderSpec, tokenizer: Any, prompts: list[str], limit: int) -> None:
    for prompt, tokens in zip(prompts, tokenizer(prompts)["input_ids"], strict=True):
        if len(tokens) > limit:
            raise HistoError(f"{prompt[:40]!r}... is longer than the {limit} tokens that {spec.name} reads.")


def _unit(vectors: np.ndarray) -> np.ndarray:
    vectors = vectors.astype(np.float64)
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)

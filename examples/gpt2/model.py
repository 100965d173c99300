"""GPT-2, and the reading and writing of its files in Hugging Face's layout."""

import json
import pathlib
import shutil
from typing import Any

import huggingface_hub
import numpy as np
import tokenizers

import chainer
import chainer.functions as F
import chainer.links as L

DEFAULT_MODEL = "distilbert/distilgpt2"
FILES = ["config.json", "tokenizer.json", "model.safetensors"]

# Settings of config.json that have only one value here.
FIXED = {
    "model_type": "gpt2",
    "activation_function": "gelu_new",
    "scale_attn_weights": True,
    "scale_attn_by_inverse_layer_idx": False,
    "tie_word_embeddings": True,
}

INITIAL = chainer.initializers.Normal(0.02)


class Dense(chainer.Link):
    """A linear layer whose weights are (inputs, outputs), as GPT-2's files have them."""

    def __init__(self, inputs, outputs):
        super().__init__()
        with self.init_scope():
            self.W = chainer.Parameter(INITIAL, (inputs, outputs))
            self.b = chainer.Parameter(0, outputs)

    def forward(self, x):
        return F.linear(x, self.W.T, self.b, n_batch_axes=2)


class Attention(chainer.Chain):
    def __init__(self, size, n_heads):
        super().__init__()
        self.n_heads = n_heads
        with self.init_scope():
            self.c_attn = Dense(size, 3 * size)
            self.c_proj = Dense(size, size)

    def forward(self, x, cache):
        batch, length, size = x.shape
        qkv = self.c_attn(x).reshape(batch, length, 3, self.n_heads, -1)
        q, k, v = F.separate(qkv.transpose(2, 0, 3, 1, 4))  # Each is (batch, heads, length, features).
        if cache is not None:
            k, v = cache.append(k, v)
        y = F.scaled_dot_product_attention(q, k, v, causal="end")
        return self.c_proj(F.swapaxes(y, 1, 2).reshape(batch, length, size))


class MLP(chainer.Chain):
    def __init__(self, size, hidden):
        super().__init__()
        with self.init_scope():
            self.c_fc = Dense(size, hidden)
            self.c_proj = Dense(hidden, size)

    def forward(self, x):
        return self.c_proj(F.gelu(self.c_fc(x), "tanh"))


class Block(chainer.Chain):
    def __init__(self, config):
        super().__init__()
        size, eps, self.dropout = config["n_embd"], config["layer_norm_epsilon"], config["resid_pdrop"]
        with self.init_scope():
            self.ln_1 = L.LayerNormalization(size, eps)
            self.attn = Attention(size, config["n_head"])
            self.ln_2 = L.LayerNormalization(size, eps)
            self.mlp = MLP(size, config.get("n_inner") or 4 * size)

    def forward(self, x, cache):
        x = x + F.dropout(self.attn(self.ln_1(x), cache), self.dropout)
        return x + F.dropout(self.mlp(self.ln_2(x)), self.dropout)


class GPT2(chainer.Chain):
    """The children have the names that the published weights use. There is no dropout on the attention weights."""

    def __init__(self, config):
        for name, value in FIXED.items():
            if config.get(name, value) != value:
                raise ValueError(f"the model has {name}={config[name]!r}, but only {value!r} is supported")
        super().__init__()
        self.context, self.dropout = config["n_positions"], config["embd_pdrop"]
        with self.init_scope():
            self.wte = L.EmbedID(config["vocab_size"], config["n_embd"], INITIAL)
            self.wpe = L.EmbedID(self.context, config["n_embd"], INITIAL)
            self.h = chainer.ChainList(*(Block(config) for _ in range(config["n_layer"])))
            self.ln_f = L.LayerNormalization(config["n_embd"], config["layer_norm_epsilon"])

    def new_cache(self):
        return [L.KeyValueCache() for _ in self.h]

    def forward(self, ids, cache=None):
        """The logits, (batch, length, vocabulary), of the token after each of ``ids``, (batch, length).

        A cache keeps the keys and values of earlier calls, so that ``ids`` need hold only the tokens that are new.
        """
        start = len(cache[0]) if cache else 0
        end = start + ids.shape[1]
        if end > self.context:
            raise ValueError(f"{end} tokens are more than the model's context of {self.context}")
        x = F.dropout(self.wte(ids) + self.wpe(self.device.send(np.arange(start, end))), self.dropout)
        for i, block in enumerate(self.h):
            x = block(x, cache and cache[i])
        return F.linear(self.ln_f(x), self.wte.W, n_batch_axes=2)


def find(name):
    """The folder of a model: ``name`` itself, or where the hub's model of that name is downloaded to."""
    if not pathlib.Path(name).is_dir():
        name = huggingface_hub.snapshot_download(name, allow_patterns=FILES)
    folder = pathlib.Path(name)
    if missing := [file for file in FILES if not (folder / file).is_file()]:
        raise FileNotFoundError(f"{folder} lacks {' and '.join(missing)}")
    return folder


def load(folder, device):
    """The model and the tokenizer in a folder."""
    with chainer.no_init():
        model = GPT2(json.loads((folder / "config.json").read_bytes()))
    chainer.serializers.load_pretrained(folder, model, rename=lambda key: key.removeprefix("transformer."))
    tokenizer: Any = tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json"))
    if hasattr(tokenizer, "compile"):  # From tokenizers 1.0 on, only a compiled one encodes.
        tokenizer = tokenizer.compile()
    return model.to_device(device), tokenizer


def save(folder, model, source):
    """Writes a folder that ``load`` and the transformers library read, with the rest of the files from ``source``."""
    folder.mkdir(parents=True, exist_ok=True)
    if not folder.samefile(source):
        for file in ("config.json", "tokenizer.json"):
            shutil.copyfile(source / file, folder / file)
    chainer.serializers.save_pretrained(folder, model, rename=lambda key: f"transformer.{key}")

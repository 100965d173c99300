"""A BERT encoder, and the reading of its weights in Hugging Face's layout."""

import json
import pathlib
from typing import Any

MINILM = {"vocab_size": 30522, "hidden_size": 384, "intermediate_size": 1536, "num_attention_heads": 12}
MINILM |= {"num_hidden_layers": 6, "max_position_embeddings": 512}

# The end of each link's path here, and in a published file.
STORED_NAMES = {
    "words": "embeddings.word_embeddings",
    "places": "embeddings.position_embeddings",
    "kinds": "embeddings.token_type_embeddings",
    "norm": "embeddings.LayerNorm",
    "attention/query": "attention.self.query",
    "attention/key": "attention.self.key",
    "attention/value": "attention.self.value",
    "attention/output": "attention.output.dense",
    "attention_norm": "attention.output.LayerNorm",
    "widen": "intermediate.dense",
    "narrow": "output.dense",
    "output_norm": "output.LayerNorm",
}


def encoder(config: dict[str, Any]) -> Any:
    """A link from token ids and a boolean mask, both (batch, length), to a vector for each token."""
    import chainer
    import chainer.functions as F
    import chainer.links as L

    size, hidden, eps = config["hidden_size"], config["intermediate_size"], 1e-12

    class Layer(chainer.Chain):
        def __init__(self) -> None:
            super().__init__()
            with self.init_scope():
                self.attention = L.MultiHeadAttention(size, config["num_attention_heads"])
                self.widen, self.narrow = L.Linear(size, hidden), L.Linear(hidden, size)
                self.attention_norm, self.output_norm = L.LayerNormalization(size, eps), L.LayerNormalization(size, eps)

        def forward(self, x: Any, mask: Any) -> Any:
            x = self.attention_norm(x + self.attention(x, mask=mask))
            return self.output_norm(x + self.narrow(F.gelu(self.widen(x, 2)), 2))

    class Encoder(chainer.Chain):
        def __init__(self) -> None:
            super().__init__()
            with self.init_scope():
                self.words = L.EmbedID(config["vocab_size"], size)
                self.places, self.kinds = L.EmbedID(config["max_position_embeddings"], size), L.EmbedID(2, size)
                self.norm = L.LayerNormalization(size, eps)
                self.layers = chainer.ChainList(*(Layer() for _ in range(config["num_hidden_layers"])))

        def forward(self, ids: Any, mask: Any) -> Any:
            x = self.norm(self.words(ids) + (self.places.W[: ids.shape[1]] + self.kinds.W[0]))
            for layer in self.layers:
                x = layer(x, mask[:, None, None])
            return x

    return Encoder()


def load(folder: pathlib.Path) -> Any:
    import safetensors.numpy

    model = encoder(json.loads((folder / "config.json").read_text("utf-8")))
    stored = safetensors.numpy.load_file(folder / "model.safetensors")
    for path, param in model.namedparams():
        *links, name = path.strip("/").split("/")
        prefix, links = (f"encoder.layer.{links[1]}.", links[2:]) if links[0] == "layers" else ("", links)
        kind = "bias" if name in ("b", "beta") else "weight"
        param.array[...] = stored[f"{prefix}{STORED_NAMES['/'.join(links)]}.{kind}"]
    return model

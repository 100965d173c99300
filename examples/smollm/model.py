"""SmolLM2, which is a Llama, with the names of its published weights; and LoRA adapters in PEFT's layout."""

import json
import pathlib
from typing import Any

import huggingface_hub
import tokenizers

import chainer
import chainer.functions as F
import chainer.links as L

DEFAULT_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
ADAPTER_PREFIX = "base_model.model."

# Settings of config.json that have only one value here.
FIXED = {
    "model_type": "llama",
    "hidden_act": "silu",
    "attention_bias": False,
    "mlp_bias": False,
    "rope_scaling": None,
    "rope_type": "default",
}


def linear(inputs, outputs):
    return L.Linear(inputs, outputs, nobias=True, axis=-1)


class Attention(chainer.Chain):
    def __init__(self, config):
        super().__init__()
        size, n_heads = config["hidden_size"], config["num_attention_heads"]
        self.features, self.theta = config.get("head_dim") or size // n_heads, config["rope_theta"]
        shared = self.features * config["num_key_value_heads"]
        with self.init_scope():
            self.q_proj = linear(size, n_heads * self.features)
            self.k_proj = linear(size, shared)
            self.v_proj = linear(size, shared)
            self.o_proj = linear(n_heads * self.features, size)

    def forward(self, x, cache):
        batch, length, _ = x.shape
        q, k, v = (
            F.swapaxes(F.reshape(project(x), (batch, length, -1, self.features)), 1, 2)
            for project in (self.q_proj, self.k_proj, self.v_proj)
        )
        start = 0 if cache is None else len(cache)
        q, k = F.rotary_embedding(q, start, self.theta), F.rotary_embedding(k, start, self.theta)
        if cache is not None:
            k, v = cache.append(k, v)
        y = F.scaled_dot_product_attention(q, k, v, causal="end")
        return self.o_proj(F.reshape(F.swapaxes(y, 1, 2), (batch, length, -1)))


class MLP(chainer.Chain):
    def __init__(self, size, hidden):
        super().__init__()
        with self.init_scope():
            self.gate_proj = linear(size, hidden)
            self.up_proj = linear(size, hidden)
            self.down_proj = linear(hidden, size)

    def forward(self, x):
        return self.down_proj(F.silu(self.gate_proj(x)) * self.up_proj(x))


class Block(chainer.Chain):
    def __init__(self, config):
        super().__init__()
        size, eps = config["hidden_size"], config["rms_norm_eps"]
        with self.init_scope():
            self.input_layernorm = L.RMSNormalization(size, eps)
            self.self_attn = Attention(config)
            self.post_attention_layernorm = L.RMSNormalization(size, eps)
            self.mlp = MLP(size, config["intermediate_size"])

    def forward(self, x, cache):
        x = x + self.self_attn(self.input_layernorm(x), cache)
        return x + self.mlp(self.post_attention_layernorm(x))


class Decoder(chainer.Chain):
    def __init__(self, config):
        super().__init__()
        with self.init_scope():
            self.embed_tokens = L.EmbedID(config["vocab_size"], config["hidden_size"])
            self.layers = chainer.ChainList(*(Block(config) for _ in range(config["num_hidden_layers"])))
            self.norm = L.RMSNormalization(config["hidden_size"], config["rms_norm_eps"])

    def forward(self, ids, cache):
        x = F.cast(self.embed_tokens(ids), "float32")  # Whatever the weights are.
        for i, layer in enumerate(self.layers):
            x = layer(x, cache and cache[i])
        return self.norm(x)


class Llama(chainer.Chain):
    def __init__(self, config):
        config = config | (config.get("rope_parameters") or {})
        for name, value in FIXED.items():
            if config.get(name, value) != value:
                raise ValueError(f"the model has {name}={config[name]!r}, but only {value!r} is supported")
        super().__init__()
        self.context = config["max_position_embeddings"]
        with self.init_scope():
            self.model = Decoder(config)
            self.lm_head = linear(config["hidden_size"], config["vocab_size"])
        if config.get("tie_word_embeddings"):
            self.lm_head.W = self.model.embed_tokens.W

    def new_cache(self):
        return [L.KeyValueCache() for _ in self.model.layers]

    def forward(self, ids, cache=None, last_only=False):
        """The logits, (batch, length, vocabulary), of the token after each of ``ids``, (batch, length), or the last.

        A cache keeps the keys and values of earlier calls, so that ``ids`` need hold only the tokens that are new.
        """
        if (end := ids.shape[1] + (len(cache[0]) if cache else 0)) > self.context:
            raise ValueError(f"{end} tokens are more than the model's context of {self.context}")
        h = self.model(ids, cache)
        return self.lm_head(h[:, -1:] if last_only else h)


def find(name):
    """The folder of a model: ``name`` itself, or where the hub's model of that name is downloaded to."""
    if not pathlib.Path(name).is_dir():
        name = huggingface_hub.snapshot_download(
            name, allow_patterns=["config.json", "tokenizer.json", "model*.safetensors*"]
        )
    return pathlib.Path(name)


def load(folder, device, dtype="float32"):
    """The frozen model in a folder, with its matrices in ``dtype``."""
    with chainer.no_init(), chainer.using_config("dtype", dtype):
        model = Llama(json.loads((folder / "config.json").read_bytes()))
    for link in model.links():
        if isinstance(link, L.RMSNormalization):
            link.astype("float32")
    chainer.serializers.load_pretrained(folder, model)
    return model.freeze().to_device(device)


def load_tokenizer(folder) -> Any:
    tokenizer = tokenizers.Tokenizer.from_str((folder / "tokenizer.json").read_text("utf-8-sig"))
    return tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer  # From 1.0 on, only that encodes.


def add_adapters(model, rank=8, alpha=16, targets=("q_proj", "v_proj")):
    """Puts LoRA around the layers of these names, and returns the settings to save with it."""
    model.replace_links([f"*/{name}" for name in targets], lambda link: L.LoRA(link, rank, alpha))
    return {"peft_type": "LORA", "task_type": "CAUSAL_LM", "r": rank, "lora_alpha": alpha, "target_modules": targets}


def save_adapters(folder, model, settings):
    folder.mkdir(parents=True, exist_ok=True)
    file = folder / "adapter_model.safetensors"
    chainer.serializers.save_pretrained(file, model, lambda key: ADAPTER_PREFIX + key, only_trainable=True)
    (folder / "adapter_config.json").write_text(json.dumps(settings))


def load_adapters(folder, model):
    settings = json.loads((folder / "adapter_config.json").read_bytes())
    if unknown := [name for name in ("use_dora", "use_rslora", "rank_pattern", "alpha_pattern") if settings.get(name)]:
        raise ValueError(f"{folder} has {unknown[0]}, but only plain LoRA is supported")
    add_adapters(model, settings["r"], settings["lora_alpha"], settings["target_modules"])
    file = folder / "adapter_model.safetensors"
    report = chainer.serializers.load_pretrained(
        file, model, lambda key: key.removeprefix(ADAPTER_PREFIX), only_trainable=True
    )
    if report.unused:
        raise ValueError(f"{file} is for another model: this one has no place for {report.unused[0]}")

"""The SmolLM2 example, on a tiny random model and against a reference in NumPy."""

import json

import ml_dtypes
import numpy as np
import pytest
import safetensors.numpy
import tokenizers

import chainer

LETTERS = list("abcdefghijklm")
WORDS = [*LETTERS, "?", "<|im_start|>", "<|im_end|>"]
SIZE, HEADS, SHARED, FEATURES, LAYERS = 16, 4, 2, 4, 2
CONFIG = {
    "vocab_size": len(WORDS),
    "hidden_size": SIZE,
    "intermediate_size": 24,
    "num_hidden_layers": LAYERS,
    "num_attention_heads": HEADS,
    "num_key_value_heads": SHARED,
    "max_position_embeddings": 64,
    "rms_norm_eps": 1e-5,
    "rope_theta": 100,
    "tie_word_embeddings": True,
}
BLOCK = {
    "input_layernorm": (SIZE,),
    "self_attn.q_proj": (SIZE, SIZE),
    "self_attn.k_proj": (SHARED * FEATURES, SIZE),
    "self_attn.v_proj": (SHARED * FEATURES, SIZE),
    "self_attn.o_proj": (SIZE, SIZE),
    "post_attention_layernorm": (SIZE,),
    "mlp.gate_proj": (24, SIZE),
    "mlp.up_proj": (24, SIZE),
    "mlp.down_proj": (SIZE, 24),
}


@pytest.fixture
def folder(tmp_path):
    shapes = {"embed_tokens": (len(WORDS), SIZE), "norm": (SIZE,)}
    shapes |= {f"layers.{i}.{name}": shape for i in range(LAYERS) for name, shape in BLOCK.items()}
    weights = {f"model.{name}.weight": np.random.normal(len(shape) == 1, 0.4, shape) for name, shape in shapes.items()}
    tokenizer = tokenizers.Tokenizer(tokenizers.models.WordLevel({word: i for i, word in enumerate(WORDS)}, "?"))
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    tokenizer.add_special_tokens(WORDS[-2:])

    (folder := tmp_path / "tiny").mkdir()
    stored = {key: array.astype(ml_dtypes.bfloat16) for key, array in weights.items()}
    safetensors.numpy.save_file(stored, folder / "model.safetensors")
    tokenizer.save(str(folder / "tokenizer.json"))
    (folder / "config.json").write_text(json.dumps(CONFIG))
    return folder


def reference_logits(folder, ids, adapters=None):
    stored = safetensors.numpy.load_file(folder / "model.safetensors")
    w = {key[len("model.") : -len(".weight")]: array.astype("d") for key, array in stored.items()}
    factors = safetensors.numpy.load_file(adapters / "adapter_model.safetensors") if adapters else {}
    for name in w:
        if (key := f"base_model.model.model.{name}.lora_A.weight") in factors:
            w[name] += 2 * factors[key.replace("lora_A", "lora_B")] @ factors[key]

    def norm(name, x):
        return x / np.sqrt((x * x).mean(1, keepdims=True) + 1e-5) * w[name]

    def rotated(x):
        return (x[:, :2] + 1j * x[:, 2:]) * np.exp(1j * np.arange(len(x))[:, None] * [1, 0.1])

    def head(q, k, v):
        shares = np.tril(np.exp((rotated(q) @ rotated(k).conj().T).real / 2))
        return shares / shares.sum(1, keepdims=True) @ v

    x = w["embed_tokens"][ids]
    for block in (f"layers.{i}." for i in range(LAYERS)):
        h = norm(block + "input_layernorm", x)
        q, k, v = ((h @ w[f"{block}self_attn.{name}_proj"].T).reshape(len(x), -1, FEATURES) for name in "qkv")
        heads = [head(q[:, i], k[:, i // 2], v[:, i // 2]) for i in range(HEADS)]
        x = x + np.hstack(heads) @ w[block + "self_attn.o_proj"].T
        h = norm(block + "post_attention_layernorm", x)
        gate, up = h @ w[block + "mlp.gate_proj"].T, h @ w[block + "mlp.up_proj"].T
        x = x + (gate / (1 + np.exp(-gate)) * up) @ w[block + "mlp.down_proj"].T
    return norm("norm", x) @ w["embed_tokens"].T


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_logits_with_and_without_a_cache(load_example, folder, device, dtype):
    model = load_example("smollm/model.py")["load"](folder, device, dtype)
    assert model.lm_head.W.dtype == dtype
    ids = np.random.randint(len(WORDS), size=(2, 64))
    expected = [reference_logits(folder, row) for row in ids]
    ids, cache = device.send(ids), model.new_cache()
    np.testing.assert_allclose(np.asarray(model(ids)), expected, atol=2e-4)
    pieces = [np.asarray(model(part, cache)) for part in (ids[:, :5], ids[:, 5:6], ids[:, 6:])]
    np.testing.assert_allclose(np.hstack(pieces), expected, atol=2e-4)
    with pytest.raises(ValueError, match="65 tokens are more than the model's context of 64"):
        model(ids[:, :1], cache)


def test_a_chat_with_one_cache_is_that_of_the_whole_text(example, load_example, folder):
    tokenizer = load_example("smollm/model.py")["load_tokenizer"](folder)
    ids = tokenizer.encode(f"<|im_start|>system\n{load_example('smollm/chat.py')['SYSTEM']}").ids
    expected = ""
    for message in "a b", "c":
        ids += tokenizer.encode(f"<|im_end|>\n<|im_start|>user\n{message}<|im_end|>\n<|im_start|>assistant\n").ids
        reply = []
        while len(reply) < 4 and WORDS[token := int(reference_logits(folder, ids + reply)[-1].argmax())] != WORDS[-1]:
            reply.append(token)
        ids, expected = ids + reply, expected + tokenizer.decode(reply) + "\n"
    assert expected.strip()
    assert example("smollm/chat.py", "a b", "c", "--model", folder, "--temperature", 0, "--length", 4) == expected


def test_fine_tuning_saves_adapters_that_teach_the_alphabet(example, load_example, folder, tmp_path, device):
    (tmp_path / "text").write_text("\n".join(LETTERS * 20), "utf-8-sig", newline="\r\n")
    options = "--steps", 60, "--length", 12, "--rate", 0.03, "--device", device.name, "--out", "tuned"
    *_, before, _, after = example("smollm/finetune.py", "text", "--model", folder, *options).split()
    assert float(after) < float(before.rstrip(",")) / 2

    module, ids = load_example("smollm/model.py"), np.arange(8)
    model = module["load"](folder, device)
    module["load_adapters"](tmp_path / "tuned", model)
    with chainer.no_backprop_mode():
        logits = np.asarray(model(device.send(ids[None])))[0]
    np.testing.assert_allclose(logits, reference_logits(folder, ids, tmp_path / "tuned"), atol=1e-3)


def test_another_model_is_refused(example, folder):
    (folder / "config.json").write_text(json.dumps(CONFIG | {"rope_scaling": {"factor": 2}}))
    with pytest.raises(ValueError, match="rope_scaling"):
        example("smollm/chat.py", "a", "--model", folder)

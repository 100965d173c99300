"""The GPT-2 example, on a tiny random model and against a reference in NumPy."""

import json

import numpy as np
import pytest
import safetensors.numpy
import tokenizers

import chainer

WORDS = list("abcdefghijklm")
SIZE, HEADS, LAYERS, CONTEXT = 12, 3, 2, 16
CONFIG = {
    "vocab_size": len(WORDS),
    "n_positions": CONTEXT,
    "n_embd": SIZE,
    "n_head": HEADS,
    "n_layer": LAYERS,
    "layer_norm_epsilon": 1e-5,
    "embd_pdrop": 0.1,
    "resid_pdrop": 0.1,
}
BLOCK = {
    "ln_1": (SIZE,),
    "attn.c_attn": (SIZE, 3 * SIZE),
    "attn.c_proj": (SIZE, SIZE),
    "ln_2": (SIZE,),
    "mlp.c_fc": (SIZE, 4 * SIZE),
    "mlp.c_proj": (4 * SIZE, SIZE),
}

each_device = pytest.mark.parametrize("device", ["@numpy", "native:0"])


@pytest.fixture
def folder(tmp_path):
    shapes = {"wte.weight": (len(WORDS), SIZE), "wpe.weight": (CONTEXT, SIZE)}
    layers = {"ln_f": (SIZE,)} | {f"h.{i}.{name}": shape for i in range(LAYERS) for name, shape in BLOCK.items()}
    for name, shape in layers.items():
        shapes |= {f"{name}.weight": shape, f"{name}.bias": shape[-1:]}
    weights = {key: np.random.normal(0, 0.5, shape).astype("f") for key, shape in shapes.items()}
    tokenizer = tokenizers.Tokenizer(tokenizers.models.WordLevel({word: i for i, word in enumerate(WORDS)}, "a"))
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()

    folder = tmp_path / "tiny"
    folder.mkdir()
    safetensors.numpy.save_file(weights, folder / "model.safetensors")
    tokenizer.save(str(folder / "tokenizer.json"))
    (folder / "config.json").write_text(json.dumps(CONFIG))
    return folder


def reference_logits(folder, ids):
    stored = safetensors.numpy.load_file(folder / "model.safetensors")
    w = {key.removeprefix("transformer."): array.astype("d") for key, array in stored.items()}

    def dense(name, x):
        return x @ w[f"{name}.weight"] + w[f"{name}.bias"]

    def norm(name, x):
        x = x - x.mean(1, keepdims=True)
        return x / np.sqrt(x.var(1, keepdims=True) + 1e-5) * w[f"{name}.weight"] + w[f"{name}.bias"]

    def head(q, k, v):
        shares = np.tril(np.exp(q @ k.T / np.sqrt(SIZE // HEADS)))
        return shares / shares.sum(1, keepdims=True) @ v

    x = w["wte.weight"][ids] + w["wpe.weight"][: len(ids)]
    for block in (f"h.{i}." for i in range(LAYERS)):
        parts = np.hsplit(dense(block + "attn.c_attn", norm(block + "ln_1", x)), 3 * HEADS)
        x = x + dense(block + "attn.c_proj", np.hstack([head(*parts[i::HEADS]) for i in range(HEADS)]))
        h = dense(block + "mlp.c_fc", norm(block + "ln_2", x))
        x = x + dense(block + "mlp.c_proj", h / 2 * (1 + np.tanh(np.sqrt(2 / np.pi) * (h + 0.044715 * h**3))))
    return norm("ln_f", x) @ w["wte.weight"].T


def greedy_text(folder, ids, length):
    while len(ids) < length:
        ids = [*ids, reference_logits(folder, ids)[-1].argmax()]
    return " ".join(WORDS[i] for i in ids)


@each_device
def test_logits_with_and_without_a_cache(load_example, folder, device):
    model, _ = load_example("gpt2/model.py")["load"](folder, device)
    ids = np.random.randint(len(WORDS), size=(2, CONTEXT))
    expected = [reference_logits(folder, row) for row in ids]
    ids, cache = model.device.send(ids), model.new_cache()
    with chainer.using_config("train", False):
        np.testing.assert_allclose(np.asarray(model(ids)), expected, atol=1e-4)
        pieces = [np.asarray(model(part, cache)) for part in (ids[:, :5], ids[:, 5:6], ids[:, 6:])]
        np.testing.assert_allclose(np.hstack(pieces), expected, atol=1e-4)
        with pytest.raises(ValueError, match="17 tokens are more than the model's context of 16"):
            model(ids[:, :1], cache)


def test_generation_stops_when_the_context_is_full(example, folder):
    printed = example("gpt2/generate.py", "c a b", "--model", folder, "--temperature", 0)
    assert printed.strip() == greedy_text(folder, [2, 0, 1], CONTEXT + 1)


@each_device
def test_fine_tuning_teaches_the_alphabet(example, folder, tmp_path, device):
    (tmp_path / "text").write_text(" ".join(WORDS * 20))
    options = "--steps", 120, "--length", 12, "--rate", 0.03, "--device", device, "--out", "tuned"
    *_, before, _, after = example("gpt2/finetune.py", "text", "--model", folder, *options).split()
    assert float(after) < float(before.rstrip(",")) / 5
    assert greedy_text(tmp_path / "tuned", [2, 3], 8) == "c d e f g h i j"
    assert example("gpt2/generate.py", "c d", "--model", "tuned", "--length", 6, "--top-k", 1) == "c d e f g h i j\n"


@pytest.mark.parametrize(
    ("change", "message"),
    [({"activation_function": "relu"}, "activation_function='relu'"), ({"n_inner": 1}, r"mlp.c_fc.weight' has shape")],
)
def test_another_model_is_refused(example, folder, change, message):
    (folder / "config.json").write_text(json.dumps(CONFIG | change))
    with pytest.raises(ValueError, match=message):
        example("gpt2/generate.py", "--model", folder)


def test_a_missing_file_is_named(example, folder):
    (folder / "tokenizer.json").unlink()
    with pytest.raises(FileNotFoundError, match=r"tiny lacks tokenizer\.json"):
        example("gpt2/generate.py", "--model", folder)

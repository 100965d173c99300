"""Fine-tunes GPT-2 on a text file, and writes a folder for `generate.py --model`."""

import argparse
import pathlib

import numpy as np
from model import DEFAULT_MODEL, find, load, save

import chainer
import chainer.functions as F


def next_token_loss(model, windows):
    windows = model.device.send(windows)
    logits = model(windows[:, :-1])
    return F.softmax_cross_entropy(logits.reshape(-1, logits.shape[-1]), windows[:, 1:].ravel())


@chainer.using_config("train", False)
@chainer.no_backprop_mode()
def evaluate(model, windows):
    return np.mean([next_token_loss(model, window[None]).item() for window in windows])


def finetune(model, ids, steps, batchsize=4, length=64, rate=1e-4):
    """Trains on the first nine tenths of the tokens. Returns the loss on the rest, before and after."""
    if len(ids) < 10 * (length + 1):
        raise ValueError(f"the text has {len(ids)} tokens, but windows of {length} need {10 * (length + 1)}")
    parts = np.split(np.array(ids), [len(ids) * 9 // 10])
    train, held_out = (np.lib.stride_tricks.sliding_window_view(part, length + 1) for part in parts)
    held_out = held_out[::length][:32]

    optimizer = chainer.optimizers.Adam(rate).setup(model)
    optimizer.add_hook(chainer.optimizer_hooks.GradientClipping(1.0))
    before = evaluate(model, held_out)
    for step in range(steps):
        loss = next_token_loss(model, train[np.random.randint(len(train), size=batchsize)])
        model.cleargrads()
        loss.backward()
        optimizer.alpha = rate * (1 - step / steps)
        optimizer.update()
        print(f"step {step + 1}: loss {loss:.3f}", flush=True)
    after = evaluate(model, held_out)
    print(f"held-out loss before {before:.3f}, after {after:.3f}")
    return before, after


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter)
    parser.add_argument("text", type=pathlib.Path, help="a UTF-8 file")
    parser.add_argument("--model", "-m", default=DEFAULT_MODEL, help="a name on the Hugging Face hub, or a folder")
    parser.add_argument("--steps", "-n", type=int, default=50, help="updates")
    parser.add_argument("--batchsize", "-b", type=int, default=4, help="windows in a batch")
    parser.add_argument("--length", "-l", type=int, default=64, help="tokens in a window")
    parser.add_argument("--rate", type=float, default=1e-4, help="Adam's first step size, which falls to zero")
    parser.add_argument("--device", "-d", default="native:0", help="native:0, @numpy, cuda:0, ...")
    parser.add_argument("--out", "-o", type=pathlib.Path, default="result/gpt2", help="folder for the tuned model")
    args = parser.parse_args()
    text = args.text.read_text("utf-8-sig")
    args.out.mkdir(parents=True, exist_ok=True)  # A bad path should fail before the training, not after.

    source = find(args.model)
    model, tokenizer = load(source, args.device)
    chainer.seed(0)
    finetune(model, tokenizer.encode(text).ids, args.steps, args.batchsize, args.length, args.rate)
    save(args.out, model, source)


if __name__ == "__main__":
    main()

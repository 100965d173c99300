"""Fine-tunes SmolLM2 on a text file with LoRA, and writes the adapters for `chat.py --adapters`."""

import argparse
import pathlib

import numpy as np
from model import DEFAULT_MODEL, add_adapters, find, load, load_tokenizer, save_adapters

import chainer
import chainer.functions as F
from chainer import iterators, training
from chainer.training import extensions


def finetune(model, ids, steps, length=128, accumulate=1, rate=1e-3, out="result"):
    """Trains on the first nine tenths of the tokens. Returns the loss on the rest, before and after."""
    if len(ids) < 10 * (length + 1):
        raise ValueError(f"the text has {len(ids)} tokens, but windows of {length} need {10 * (length + 1)}")
    parts = np.split(np.array(ids), [len(ids) * 9 // 10])
    train, held_out = (np.lib.stride_tricks.sliding_window_view(part, length + 1)[::length] for part in parts)

    def next_token_loss(windows):
        logits = model(windows[:, :-1])
        loss = F.softmax_cross_entropy(logits.reshape(-1, logits.shape[-1]), windows[:, 1:].ravel())
        chainer.report({"loss": loss}, model)
        return loss

    optimizer = chainer.optimizers.AdamW(rate, weight_decay=0.01).setup(model)
    optimizer.add_hook(chainer.optimizer_hooks.GradientClipping(1.0))
    options = {"device": model.device, "loss_func": next_token_loss, "accumulate": accumulate}
    updater = training.StandardUpdater(iterators.SerialIterator(train, 1), optimizer, **options)
    trainer = training.Trainer(updater, (steps, "iteration"), out)
    trainer.extend(extensions.WarmupCosineShift("alpha", warmup=steps // 10, total=steps))
    trainer.extend(extensions.LogReport(trigger=(max(steps // 10, 1), "iteration")))
    trainer.extend(extensions.PrintReport(["iteration", "main/loss", "elapsed_time"]))

    batches = iterators.SerialIterator(held_out[:16], 1, repeat=False, shuffle=False)
    evaluate = extensions.Evaluator(batches, model, device=model.device, eval_func=next_token_loss)
    before = float(evaluate()["main/loss"])
    trainer.run()
    after = float(evaluate()["main/loss"])
    print(f"held-out loss before {before:.3f}, after {after:.3f}")
    return before, after


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter)
    parser.add_argument("text", type=pathlib.Path, help="a UTF-8 file")
    parser.add_argument("--model", "-m", default=DEFAULT_MODEL, help="a name on the Hugging Face hub, or a folder")
    parser.add_argument("--steps", "-n", type=int, default=50, help="updates")
    parser.add_argument("--length", "-l", type=int, default=128, help="tokens in a window")
    parser.add_argument("--accumulate", type=int, default=2, help="windows in an update, taken one at a time")
    parser.add_argument("--rank", "-r", type=int, default=8, help="of the adapters")
    parser.add_argument("--rate", type=float, default=1e-3, help="AdamW's largest step size")
    parser.add_argument("--dtype", default="bfloat16", choices=["bfloat16", "float32"], help="of the frozen weights")
    parser.add_argument("--device", "-d", default="native:0", help="native:0, @numpy, cuda:0, ...")
    parser.add_argument("--out", "-o", type=pathlib.Path, default="result/smollm", help="folder for the adapters")
    args = parser.parse_args()
    text = args.text.read_text("utf-8-sig")

    folder = find(args.model)
    model = load(folder, args.device, args.dtype)
    chainer.seed(0)
    settings = add_adapters(model, args.rank, 2 * args.rank)
    ids = load_tokenizer(folder).encode(text).ids
    finetune(model, ids, args.steps, args.length, args.accumulate, args.rate, args.out)
    save_adapters(args.out, model, settings | {"base_model_name_or_path": args.model})


if __name__ == "__main__":
    main()

"""Checks the logits against the transformers library's, before and after fine-tuning, and that the loss falls.

It needs `pip install torch transformers` besides the `gpt2` extra.
"""

import argparse
import pathlib
import sys
import tempfile
from pydoc_data.topics import topics

import numpy as np
import torch
import transformers  # pyright: ignore[reportMissingImports]
from finetune import finetune
from model import DEFAULT_MODEL, find, load, save

import chainer

TOLERANCE = 1e-3


@chainer.using_config("train", False)
@chainer.no_backprop_mode()
def logits_agree(model, folder, ids):
    with torch.no_grad():
        expected = transformers.GPT2LMHeadModel.from_pretrained(folder).eval()(torch.tensor(ids)).logits.numpy()
    ids, cache = model.device.send(ids), model.new_cache()
    whole = np.asarray(model(ids))
    cached = np.hstack([model(part, cache) for part in (ids[:, :-9], ids[:, -9:-1], ids[:, -1:])])
    errors = [np.abs(logits - expected).max() for logits in (whole, cached)]
    print(f"largest difference in {expected.shape} logits: {errors[0]:.1e}; with the cache: {errors[1]:.1e}")
    return all(error < TOLERANCE for error in errors)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", "-m", default=DEFAULT_MODEL, help="a name on the Hugging Face hub, or a folder")
    parser.add_argument("--device", "-d", default="native:0", help="native:0, @numpy, cuda:0, ...")
    args = parser.parse_args()
    source = find(args.model)
    model, tokenizer = load(source, args.device)
    chainer.seed(0)
    ids = tokenizer.encode(" ".join(topics["compound"].split())).ids  # One of Python's help pages.
    sample = np.reshape(ids[:256], (2, 128))

    passed = logits_agree(model, source, sample)
    before, after = finetune(model, ids, steps=10)
    with tempfile.TemporaryDirectory() as tuned:
        save(pathlib.Path(tuned), model, source)
        passed &= logits_agree(model, tuned, sample)
    if not (passed and after < before):
        sys.exit("failed")
    print("passed")


if __name__ == "__main__":
    main()

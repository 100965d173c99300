"""Checks the logits against those of transformers and PEFT, before and after fine-tuning, and that the loss falls.

It needs `pip install torch transformers peft` besides the `pretrained` extra.
"""

import argparse
import pathlib
import sys
import tempfile
from pydoc_data.topics import topics

import numpy as np
import peft  # pyright: ignore[reportMissingImports]
import torch
import transformers  # pyright: ignore[reportMissingImports]
from finetune import finetune
from model import DEFAULT_MODEL, add_adapters, find, load, load_tokenizer, save_adapters

import chainer

TOLERANCE = 1e-3


@torch.no_grad()
@chainer.no_backprop_mode()
def logits_agree(model, reference, ids):
    expected = reference(torch.tensor(ids)).logits.numpy()
    ids, cache = model.device.send(ids), model.new_cache()
    pieces = [np.asarray(model(ids[:, start:end], cache)) for start, end in ((0, -9), (-9, -1), (-1, None))]
    whole, cached = (np.abs(logits - expected).max() for logits in (np.asarray(model(ids)), np.hstack(pieces)))
    print(f"largest difference in {expected.shape} logits: {whole:.1e}; with the cache: {cached:.1e}")
    return whole < TOLERANCE and cached < TOLERANCE


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", "-m", default=DEFAULT_MODEL, help="a name on the Hugging Face hub, or a folder")
    parser.add_argument("--dtype", default="bfloat16", choices=["bfloat16", "float32"], help="of our weights")
    parser.add_argument("--device", "-d", default="native:0", help="native:0, @numpy, cuda:0, ...")
    args = parser.parse_args()
    source = find(args.model)
    model = load(source, args.device, args.dtype)
    reference = transformers.AutoModelForCausalLM.from_pretrained(source, dtype=torch.float32)
    chainer.seed(0)
    ids = load_tokenizer(source).encode(" ".join(topics["compound"].split())).ids[:4000]  # One of Python's help pages.
    sample = np.reshape(ids[:128], (2, 64))

    passed = logits_agree(model, reference, sample)
    settings = add_adapters(model)
    with tempfile.TemporaryDirectory() as tuned:
        before, after = finetune(model, ids, steps=10, out=tuned)
        save_adapters(pathlib.Path(tuned), model, settings)
        passed &= logits_agree(model, peft.PeftModel.from_pretrained(reference, tuned), sample)
    if not (passed and after < before):
        sys.exit("failed")
    print("passed")


if __name__ == "__main__":
    main()

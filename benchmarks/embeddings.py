"""Measures how far each precision of compile_inference moves the sentence embeddings of a published model."""

import argparse
import functools
import pathlib
from typing import Any

import huggingface_hub
import numpy
import tokenizers
from workloads import bert

import chainer
import chainer.functions as F

SENTENCES = [
    "yes",
    "A man is playing a guitar on the street.",
    "Someone performs music outdoors.",
    "The central bank left interest rates unchanged on Thursday, but warned of a rise in the spring.",
    "How do I sort a dictionary by its values in Python?",
    "Preheat the oven to 220 degrees, then roast the vegetables for 35 minutes.",
    "Mitochondria turn the energy of sugars into ATP.",
    "",
    "ok thanks",
    "cheap flights london lisbon",
    "I can't believe it!!! Best. Day. Ever.",
    "Wo ist der nächste Bahnhof?",
    "ERROR 0x80070057: the parameter is incorrect",
    "The tenant shall return the premises in the condition in which they were received, fair wear and tear excepted, "
    "and shall bear the cost of any repair that the landlord reasonably finds necessary within thirty days of the end "
    "of the term, unless the parties have agreed otherwise in writing.",
]


def embed(model: Any, ids: Any, mask: Any) -> chainer.Variable:
    """The mean of the tokens' vectors, at unit length."""
    return F.normalize(F.sum(model(ids, mask) * mask[..., None].astype("float32"), 1))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", nargs="?", default="sentence-transformers/all-MiniLM-L6-v2", help="a name or a folder")
    folder = pathlib.Path(name := parser.parse_args().model)
    if not folder.is_dir():
        files = ["config.json", "tokenizer.json", "model.safetensors"]
        folder = pathlib.Path(huggingface_hub.snapshot_download(name, allow_patterns=files))
    tokenizer = tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json"))
    if hasattr(tokenizer, "compile"):  # From tokenizers 1.0 on, only a compiled one encodes.
        tokenizer = tokenizer.compile()
    rows = [tokenizer.encode(sentence).ids for sentence in SENTENCES]
    ids = chainer.dataset.concat_examples([numpy.trim_zeros(numpy.array(row, "int32"), "b") for row in rows], padding=0)

    model = functools.partial(embed, bert.load(folder))
    with chainer.using_config("train", False), chainer.no_backprop_mode():
        expected = model(ids, ids != 0).array
    print(
        f"The second sentence has a cosine of {expected[1] @ expected[2]:.2f} with the third, which is like it, ",
        end="",
    )
    print(f"and {expected[1] @ expected[3]:.2f} with the fourth")
    for precision in "float32", "bfloat16", "int8":
        embeddings = chainer.compile_inference(model, ids, ids != 0, precision=precision)(ids, ids != 0)
        cosines = (embeddings * expected).sum(1) / numpy.prod(numpy.linalg.norm([embeddings, expected], axis=2), 0)
        print(
            f"{precision:10} cosine with the model's own: {cosines.min():.6f} at least, {cosines.mean():.6f} on average"
        )


if __name__ == "__main__":
    main()

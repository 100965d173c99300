"""Chats with SmolLM2: about the messages given, or else about each line that is typed."""

import argparse
import pathlib
import sys

import numpy as np
from model import DEFAULT_MODEL, find, load, load_adapters, load_tokenizer

import chainer
import chainer.functions as F

SYSTEM = "You are a helpful AI assistant named SmolLM, trained by Hugging Face"
START, END = "<|im_start|>", "<|im_end|>"


def generate(model, cache, unseen, temperature=0, top_k=40):
    """Yields the tokens that follow ``unseen`` until the context is full. The cache lacks the last one yielded."""
    while len(cache[0]) + len(unseen) <= model.context:
        with chainer.no_backprop_mode():
            logits = np.asarray(model(model.device.send(np.array([unseen])), cache, last_only=True))[0, 0]
        if temperature:
            best, ids = map(np.asarray, F.topk(logits, min(top_k, len(logits))))
            # The largest logit after adding Gumbel noise is a draw from their softmax.
            unseen = [int(ids[np.argmax(best + temperature * np.random.gumbel(size=len(best)))])]
        else:
            unseen = [int(logits.argmax())]
        yield unseen[0]


def chat(model, tokenizer, messages, length, temperature):
    """Prints a reply to each message. One cache serves the whole conversation, so no token is computed twice."""
    if (stop := tokenizer.token_to_id(END)) is None:
        raise ValueError(f"the model was not made for chat: it has no token {END}")
    cache, unseen, text = model.new_cache(), [], f"{START}system\n{SYSTEM}"
    for message in messages:
        unseen += tokenizer.encode(f"{text}{END}\n{START}user\n{message.strip()}{END}\n{START}assistant\n").ids
        if len(cache[0]) + len(unseen) > model.context:
            sys.exit(f"the conversation has outgrown the model's context of {model.context} tokens")
        reply, shown, token = [], "", stop
        for token in generate(model, cache, unseen, temperature):
            if token == stop:
                break
            reply.append(token)
            whole = tokenizer.decode(reply).rstrip("\ufffd")  # A character may take several tokens.
            print(whole[len(shown) :], end="", flush=True)
            shown = whole
            if len(reply) >= length:
                break
        print()
        unseen, text = [] if token == stop else [token], ""


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter)
    parser.add_argument("messages", nargs="*")
    parser.add_argument("--model", "-m", default=DEFAULT_MODEL, help="a name on the Hugging Face hub, or a folder")
    parser.add_argument("--adapters", "-a", type=pathlib.Path, help="a folder that finetune.py wrote")
    parser.add_argument("--dtype", default="bfloat16", choices=["bfloat16", "float32"], help="of the weights")
    parser.add_argument("--length", "-n", type=int, default=256, help="the most tokens in a reply")
    parser.add_argument("--temperature", "-t", type=float, default=0.2, help="0 always takes the likeliest token")
    parser.add_argument("--seed", type=int, default=0, help="decides the draws")
    parser.add_argument("--device", "-d", default="native:0", help="native:0, @numpy, cuda:0, ...")
    args = parser.parse_args()

    folder = find(args.model)
    model = load(folder, args.device, args.dtype)
    if args.adapters:
        load_adapters(args.adapters, model)
    chainer.seed(args.seed)
    if not args.messages:
        print("Type a message on each line, and end with Ctrl-D.", file=sys.stderr)
    chat(model, load_tokenizer(folder), args.messages or filter(str.strip, sys.stdin), args.length, args.temperature)


if __name__ == "__main__":
    main()

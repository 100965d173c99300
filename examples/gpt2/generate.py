"""Continues a text with GPT-2."""

import argparse

import numpy as np
from model import DEFAULT_MODEL, find, load

import chainer
import chainer.functions as F


@chainer.using_config("train", False)
@chainer.no_backprop_mode()
def generate(model, prompt, length, temperature, top_k, stop=None):
    """Up to ``length`` tokens that follow the prompt's. Each is drawn from the ``top_k`` likeliest."""
    cache, unseen, tokens = model.new_cache(), prompt, []
    for _ in range(min(length, model.context - len(prompt) + 1)):
        logits = model(model.device.send(np.array([unseen])), cache)[0, -1]
        best, ids = map(np.asarray, F.topk(logits, min(top_k, len(logits))))
        # The largest logit after adding Gumbel noise is a draw from their softmax.
        token = int(ids[np.argmax(best + temperature * np.random.gumbel(size=len(best)))])
        if token == stop:
            break
        tokens.append(token)
        unseen = [token]
    return tokens


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter)
    parser.add_argument("prompt", nargs="?", default="The best way to learn a new language is")
    parser.add_argument("--model", "-m", default=DEFAULT_MODEL, help="a name on the Hugging Face hub, or a folder")
    parser.add_argument("--length", "-n", type=int, default=60, help="tokens to add, if the context has room")
    parser.add_argument("--temperature", "-t", type=float, default=0.8, help="0 always takes the likeliest token")
    parser.add_argument("--top-k", "-k", type=int, default=40, help="tokens to choose among")
    parser.add_argument("--seed", type=int, default=0, help="decides the draws")
    parser.add_argument("--device", "-d", default="native:0", help="native:0, @numpy, cuda:0, ...")
    args = parser.parse_args()

    model, tokenizer = load(find(args.model), args.device)
    prompt = tokenizer.encode(args.prompt).ids
    if not 0 < len(prompt) <= model.context:
        parser.error(f"the prompt has {len(prompt)} tokens, but must have from 1 to {model.context}")
    chainer.seed(args.seed)
    stop = tokenizer.token_to_id("<|endoftext|>")
    print(tokenizer.decode(prompt + generate(model, prompt, args.length, args.temperature, args.top_k, stop)))


if __name__ == "__main__":
    main()

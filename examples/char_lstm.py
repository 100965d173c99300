"""Trains an LSTM to predict the next character of a text, by default Python's own help pages, and lets it write."""

import argparse
import pathlib
from pydoc_data.topics import topics

import numpy as np

import chainer
import chainer.functions as F
import chainer.links as L

STREAMS, WINDOW = 32, 48


class CharLSTM(chainer.Chain):
    def __init__(self, n_characters, units):
        super().__init__()
        with self.init_scope():
            self.embed = L.EmbedID(n_characters, 64)
            self.lstm = L.NStepLSTM(1, 64, units, dropout=0)
            self.output = L.Linear(units, n_characters)

    def forward(self, ids, state=(None, None)):
        """For ids of shape (streams, length): a row of logits for each, and the state to go on from."""
        h, c = state
        h, c, ys = self.lstm(h, c, F.separate(self.embed(ids)))
        # The state is carried on but its graph is not, which truncates backprop through time.
        return self.output(F.concat(ys, axis=0)), (h.detach(), c.detach())


@chainer.no_backprop_mode()
def write(model, alphabet, first, length, temperature=0.7):
    ids, state = [first], (None, None)
    for _ in range(length):
        logits, state = model(model.device.send(np.array([ids[-1:]])), state)
        # The largest logit after adding Gumbel noise is a draw from their softmax.
        ids.append(np.argmax(np.asarray(logits)[0] / temperature + np.random.gumbel(size=len(alphabet))))
    return "".join(alphabet[ids])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--text", type=pathlib.Path, help="a UTF-8 file to learn from")
    parser.add_argument("--steps", "-n", type=int, default=600, help="updates; 50 for a brief run")
    parser.add_argument("--unit", "-u", type=int, default=256, help="units of the LSTM")
    parser.add_argument("--device", "-d", type=chainer.get_device, default="native:0", help="or @numpy, cuda:0, ...")
    args = parser.parse_args()
    chainer.seed(0)
    text = args.text.read_text("utf-8") if args.text else " ".join(" ".join(topics.values()).split())
    if len(text) <= WINDOW:
        parser.error(f"the text needs more than {WINDOW} characters")
    alphabet, ids = np.unique(list(text), return_inverse=True)

    model = CharLSTM(len(alphabet), args.unit).to_device(args.device)
    optimizer = chainer.optimizers.Adam(5e-3).setup(model)
    optimizer.add_hook(chainer.optimizer_hooks.GradientClipping(1.0))

    # Each stream reads on from its own place in the text.
    places = np.arange(STREAMS)[:, None] * len(ids) // STREAMS + np.arange(WINDOW + 1)
    state = (None, None)
    for step in range(args.steps):
        window = args.device.send(ids.take(places + step * WINDOW, mode="wrap"))
        logits, state = model(window[:, :-1], state)
        loss = F.softmax_cross_entropy(logits, window[:, 1:].ravel())
        model.cleargrads()
        loss.backward()
        optimizer.update()
        if step % 100 == 0 or step == args.steps - 1:
            print(f"step {step}: bits per character {loss / np.log(2):.2f}")

    print(write(model, alphabet, ids[0], 400))


if __name__ == "__main__":
    main()

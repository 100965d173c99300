"""A graph attention network that sorts the nodes of a random graph into its communities, from a few labels.

A node's own features say little, so it must pool those of its neighbours. The graph is two arrays: each edge's source
and target. Indexing sends a message along each edge, and the segment functions gather them at the targets.
"""

import argparse

import numpy as np

import chainer
import chainer.functions as F
import chainer.links as L

NODES, COMMUNITIES, FEATURES, LABELLED = 1000, 4, 16, 100


class GraphAttention(chainer.Chain):
    def __init__(self, heads, units):
        super().__init__()
        self.heads = heads
        with self.init_scope():
            self.message = L.Linear(heads * units)
            self.source_score = L.Linear(heads)
            self.target_score = L.Linear(heads)

    def forward(self, h, sources, targets):
        nodes = len(h)
        scores = F.leaky_relu(self.source_score(h)[sources] + self.target_score(h)[targets])
        attention = F.segment_softmax(scores, targets, nodes)  # (edges, heads)
        messages = self.message(h).reshape(nodes, self.heads, -1)[sources]
        return F.segment_sum(attention[..., None] * messages, targets, nodes).reshape(nodes, -1)


class Network(chainer.Chain):
    def __init__(self):
        super().__init__()
        with self.init_scope():
            self.first = GraphAttention(4, 8)
            self.second = GraphAttention(1, COMMUNITIES)

    def forward(self, x, *edges):
        return self.second(F.elu(self.first(x, *edges)), *edges)


def random_graph():
    """Features, edges and labels. Most edges join two nodes of one community, and each node has one to itself."""
    labels = np.random.randint(COMMUNITIES, size=NODES).astype(np.int32)
    x = 0.25 * np.random.randn(COMMUNITIES, FEATURES)[labels] + np.random.randn(NODES, FEATURES)
    joined = np.random.rand(NODES, NODES) < np.where(labels[:, None] == labels, 0.02, 0.001)
    sources, targets = np.nonzero(joined | joined.T | np.eye(NODES, dtype=bool))
    return x.astype(np.float32), sources, targets, labels


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", "-n", type=int, default=100, help="updates, each on the whole graph")
    parser.add_argument("--device", "-d", type=chainer.get_device, default="native:0", help="or @numpy, cuda:0, ...")
    args = parser.parse_args()
    chainer.seed(0)

    *graph, labels = args.device.send(random_graph())
    model = Network().to_device(args.device)
    optimizer = chainer.optimizers.Adam(1e-2).setup(model)
    optimizer.add_hook(chainer.optimizer_hooks.WeightDecay(1e-2))
    for step in range(1, args.steps + 1):
        optimizer.update(lambda: F.softmax_cross_entropy(model(*graph)[:LABELLED], labels[:LABELLED]))
        if step % 20 == 0 or step == args.steps:
            with chainer.no_backprop_mode():
                accuracy = F.accuracy(model(*graph)[LABELLED:], labels[LABELLED:]).item()
            print(f"step {step}: on the unlabelled nodes, accuracy {accuracy:.3f}")


if __name__ == "__main__":
    main()

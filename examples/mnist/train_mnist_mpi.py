"""Trains the MNIST network on several processes: mpiexec -n 2 python train_mnist_mpi.py

Each process takes --batchsize images a step. A job that was stopped goes on from its last epoch when started again.
"""

import os

import numpy
from common import load_data, make_parser
from train_mnist import MLP

import chainer
import chainer.links as L
import chainermn
from chainer import training
from chainer.training import extensions


def main() -> None:
    parser = make_parser(__doc__)
    parser.add_argument("--out", "-o", default="result", help="folder for the log and the checkpoints")
    parser.add_argument("--gpu", action="store_true", help="give each process on a machine its own GPU")
    args = parser.parse_args()

    comm = chainermn.create_communicator()
    device = chainer.get_device(f"cuda:{comm.intra_rank}") if args.gpu else args.device
    device.use()
    numpy.random.seed(None if args.seed is None else args.seed + comm.rank)

    # Rank 0 reads the data, and every rank gets a part.
    train, test = load_data(args) if comm.rank == 0 else (None, None)
    train = chainermn.scatter_dataset(train, comm, shuffle=True, seed=args.seed or 0)
    test = chainermn.scatter_dataset(test, comm)

    model = L.Classifier(MLP(args.unit))
    model.to_device(device)
    optimizer = chainermn.create_multi_node_optimizer(chainer.optimizers.Adam(), comm).setup(model)

    train_iter = chainer.iterators.SerialIterator(train, args.batchsize)
    test_iter = chainer.iterators.SerialIterator(test, args.batchsize, repeat=False, shuffle=False)
    updater = training.StandardUpdater(train_iter, optimizer, device=device)
    trainer = training.Trainer(updater, (args.epoch, "epoch"), out=args.out)

    # Extensions that communicate go on every rank; those that only write or print go on one.
    trainer.extend(chainermn.create_multi_node_evaluator(extensions.Evaluator(test_iter, model, device=device), comm))
    checkpointer = chainermn.create_multi_node_checkpointer("mnist", comm, cp_interval=2, gc_interval=1)
    trainer.extend(checkpointer, trigger=(1, "epoch"))
    if comm.rank == 0:
        scores = ["main/loss", "validation/main/loss", "main/accuracy", "validation/main/accuracy"]
        trainer.extend(extensions.LogReport())
        trainer.extend(extensions.PrintReport(["epoch", *scores, "elapsed_time"]))

    checkpointer.maybe_load(trainer)
    trainer.run()
    if comm.rank == 0:
        chainer.serializers.save_npz(os.path.join(args.out, "mlp.npz"), model.predictor)


if __name__ == "__main__":
    main()

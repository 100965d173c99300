"""What each rank of a test job runs. A failed assertion ends the job with its traceback."""

import copy
import functools
import os
import signal
import subprocess
import sys
import time
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
from mpi4py import MPI
from numpy.testing import assert_allclose, assert_array_equal

import chainer
import chainer.functions as F
import chainer.links as L
import chainermn
from chainer import training
from chainer.graph_optimizations.static_update import static_update
from chainer.iterators import SerialIterator
from chainermn import extensions, functions
from chainerx import _core

THREADS = _core.get_num_threads()
chainermn.CommunicatorBase.bucket_bytes = 1  # Each link is a bucket.
chainermn._averaging._LARGE = 9  # Most weights are summed in place, and biases packed.
comm = chainermn.create_communicator("naive")
rank, size = comm.rank, comm.size
following, preceding = (rank + 1) % size, (rank - 1) % size
DEVICES = [chainer.get_device(name) for name in ("@numpy", "native:0")]


def host(value):
    return chainer.backend.CpuDevice().send(chainer.as_array(value))


def variable(device, *values):
    return chainer.Variable(device.send(np.array(values, "float32")))


def weights(model):
    return np.concatenate([host(param).ravel() for _, param in sorted(model.namedparams())])


def network(seed, device="@numpy"):
    np.random.seed(seed)
    model = L.Classifier(chainer.Sequential(L.Linear(None, 5), L.BatchNormalization(5), F.tanh, L.Linear(5, 2)))
    return model.to_device(device)


def examples(count=24):
    rng = np.random.default_rng(0)
    return rng.normal(size=(count, 3)).astype("float32"), rng.integers(0, 2, count).astype("int32")


def check_layout():
    assert (comm.intra_rank, comm.intra_size, comm.inter_rank, comm.inter_size) == (rank, size, 0, 1)
    assert _core.get_num_threads() == max(THREADS // size, 1)
    assert isinstance(comm, chainermn.CommunicatorBase)
    half = comm.split(rank % 2, -rank)
    assert half.allgather_obj(rank) == list(range(rank % 2, size, 2))[::-1]
    with pytest.raises(ValueError, match="pure_nccl"):
        chainermn.create_communicator("ring")


def check_objects():
    assert comm.bcast_obj({"from": rank}, root=1) == {"from": 1}
    assert comm.gather_obj(rank, 1) == (list(range(size)) if rank == 1 else None)
    assert comm.allreduce_obj(rank + 1) == size * (size + 1) // 2


def check_arrays(device):
    def mine(r, dtype="float32"):
        return np.arange(2 * (r + 1), dtype=dtype).reshape(2, -1).T + r

    def same(actual, expected):
        assert isinstance(actual, tuple) and len(actual) == len(expected)
        for array, wanted in zip(actual, expected):
            assert device.is_array_supported(array)
            assert_array_equal(host(array), wanted, strict=True)

    everyone = [mine(r) for r in range(size)]
    x = device.send(everyone[rank])
    same(comm.allgather(x), everyone)
    same((comm.bcast(x, root=1),), [everyone[1]])
    same((comm.scatter(device.send(everyone) if rank == 0 else None),), [everyone[rank]])
    same(comm.alltoall([x * r for r in range(size)]), [a * rank for a in everyone])
    same(comm.gather(x) or (), everyone if rank == 0 else [])
    for dtype in ["float16", "float64", "int32"] + ["bfloat16"] * (device in DEVICES):  # CuPy has no bfloat16.
        same((comm.allreduce(device.send(mine(1, dtype))),), [mine(1, dtype) * size])
    if rank == 0 and size > 1:
        comm.send((x, x + 1), 1, 7)
    elif rank == 1:
        same(comm.recv(0, 7), [everyone[0], everyone[0] + 1])


def check_datasets():
    part = chainermn.scatter_dataset(list(range(7)) if rank == 0 else None, comm, shuffle=True, seed=1)
    parts = comm.allgather_obj(list(part))
    assert {len(p) for p in parts} == {-(-7 // size)} and set().union(*parts) == set(range(7))
    part = chainermn.scatter_dataset(range(7), comm, root=1, force_equal_length=False)
    assert comm.allreduce_obj(list(part)) == list(range(7))
    assert chainermn.datasets.create_empty_dataset([1, 2]) == [(), ()]


def check_iterators():
    def shared():
        actual = SerialIterator(range(5) if rank == 1 else [None], 2, repeat=False, shuffle=False)
        return chainermn.iterators.create_multi_node_iterator(actual, comm, rank_master=1)

    iterator, resumed = shared(), shared()
    assert (iterator.next(), iterator.epoch_detail) == ([0, 1], 0.4)
    chainer.serializers.NpzDeserializer(chainer.serializers.npz.serialize(iterator)).load(resumed)
    assert resumed.epoch_detail == 0.4
    assert [(batch, resumed.is_new_epoch) for batch in resumed] == [([2, 3], False), ([4], True)]

    np.random.seed(rank)
    iterator = chainermn.iterators.create_synchronized_iterator(SerialIterator(range(20), 15), comm)
    seen = iterator.next() + iterator.next()
    assert comm.allgather_obj(seen) == [seen] * size and seen[:20] != sorted(seen[:20])


def check_training_equals_one_process(device, name="naive", loss_scale=None):
    x, t = device.send(examples())
    communicator = chainermn.create_communicator(name)
    alone, model = network(0, device), chainermn.links.create_mnbn_model(network(rank, device), communicator)
    reference = chainer.optimizers.MomentumSGD(0.1).setup(alone)
    optimizer = chainermn.create_multi_node_optimizer(chainer.optimizers.MomentumSGD(0.1), communicator).setup(model)
    if loss_scale:
        optimizer.loss_scaling(scale=loss_scale)
    np.random.seed(0)
    alone(x, t)
    np.random.seed(rank)
    optimizer.update(model, x[rank::size], t[rank::size])
    assert optimizer.t == 0
    assert_array_equal(weights(model), weights(alone))
    for _ in range(3):
        reference.update(alone, x, t)
        optimizer.update(model, x[rank::size], t[rank::size])
    assert_allclose(weights(model), weights(alone), atol=1e-5)
    assert comm.allgather_obj(weights(model).tobytes()) == [weights(model).tobytes()] * size


def check_missing_and_delayed_gradients():
    def scalars(double_buffering, dtype="float32"):
        model = chainer.ChainList(*(L.Bias(shape=(1,)) for _ in range(size)))
        for link in model:
            link.b.array = np.zeros(1, dtype)
        optimizer = chainermn.create_multi_node_optimizer(chainer.optimizers.SGD(1), comm, double_buffering)
        optimizer.setup(model).loss_scaling(scale=4)
        for slope in (100, 1, 10):
            optimizer.update(lambda slope=slope: F.sum(model[rank].b * slope * size))
        return weights(model)

    assert_allclose(scalars(False), -11, 1e-6)
    assert_allclose(scalars(False, "float16"), -11, 1e-3)
    assert_allclose(scalars(False, "bfloat16").astype("float32"), -11, 1e-2)
    assert_allclose(scalars(True), -1, 1e-6)

    layer = L.Linear(1, 1)
    layer.cleargrads()
    layer.W.grad = np.full((1, 1), 60000 + 1 / 3, "float32")
    chainermn.create_communicator(allreduce_grad_dtype="float16").multi_node_mean_grad(layer)
    assert layer.W.grad == 60000 and layer.b.grad is None

    model = layers("@numpy")
    model.cleargrads()
    model[0].W.grad = model[1].W.grad = np.full((3, 3), rank, "float32")
    comm.multi_node_mean_grad(model)
    assert_allclose(model[0].W.grad, (size - 1) / 2)


class Tap(chainer.FunctionNode):
    """The identity, which calls a function when the backward pass reaches it."""

    def __init__(self, action):
        self.action = action

    def forward(self, inputs):
        return inputs

    def backward(self, indexes, gys):
        self.action()
        return gys


def layers(device, count=4):
    np.random.seed(0)
    return chainer.ChainList(*(L.Linear(3, 3) for _ in range(count))).to_device(device)


def gradients(model):
    return np.concatenate([host(param.grad).ravel() for param in model.params() if param.requires_grad])


def through(model, x, order):
    for i in order:
        x = F.tanh(model[i](x))
    return x


def check_gradients_leave_during_the_pass(device):
    model, x = layers(device), chainer.Variable(device.send(examples()[0][rank::size]))
    optimizer = chainermn.create_multi_node_optimizer(chainer.optimizers.SGD(), comm).setup(model)
    transport, seen = comm._channel.transport, []

    def lossfun():
        tap = Tap(lambda: seen.append(sends.call_count))
        return F.sum(through(model, tap.apply([through(model, x, [3])])[0], [0, 2, 1]))

    for _ in range(3):
        with mock.patch.object(transport, "start_sum", wraps=transport.start_sum) as sends:
            optimizer.update(lossfun)
    # The second step learns that the link which is listed last is used first.
    assert (seen[-1], sends.call_count) == (3 * 2, 4 * 2)  # W and b travel apart.


def check_overlap_changes_no_result(device):
    x = device.send(examples()[0][rank::size])

    def late(model):
        def add():
            ones = device.send(np.ones(3, "float32"))
            model[3].b.grad = ones if model[3].b.grad is None else model[3].b.grad + ones

        h = through(model, x, [0])
        return through(model, Tap(add).apply([h])[0] if rank == 1 else h, [1, 2, 3])

    def forgetful(model):
        return through(model, F.forget(lambda h: through(model, h, [1, 3]), through(model, x, [0])), [2, 3])

    for forward in [
        lambda model: through(model, x, [0, 1, 2, 3]),
        lambda model: through(model, x, [3, 0, 3, 1, 3]),  # One link is used thrice, and one never.
        lambda model: through(model, x, [(rank + i) % 4 for i in range(rank + 1)]),  # Each rank has its own graph.
        forgetful,
        late,
    ]:
        model = layers(device)
        model.cleargrads()
        F.sum(forward(model)).backward()
        own = [np.zeros(p.shape, "float32") if p.grad is None else host(p.grad).copy() for p in model.params()]
        comm.multi_node_mean_grad(model, True)
        expected = gradients(model)
        assert_allclose(expected, np.mean(comm.allgather(np.concatenate(own, None)), 0), 1e-5, 1e-6)
        for _ in range(2):
            model.cleargrads()
            comm.mean_grad_during(model, F.sum(forward(model)).backward)
            # What is added to a gradient after it has left is summed apart, and so rounded differently.
            assert_allclose(gradients(model), expected, 0, 1e-5 if forward in (forgetful, late) else 0)
            assert comm.allgather_obj(gradients(model).tobytes()) == [gradients(model).tobytes()] * size


def check_an_error_in_the_pass_reaches_every_rank(device):
    model, x = layers(device), device.send(examples()[0])
    for fails in (True, False):
        model.cleargrads()
        (h,) = Tap(lambda fails=fails: 1 / (not fails or rank != 1)).apply([through(model, x, [0])])
        backward = F.sum(through(model, h, [1, 2, 3])).backward
        if fails:
            with pytest.raises(ZeroDivisionError) if rank == 1 else pytest.raises(RuntimeError, match="on rank 1"):
                comm.mean_grad_during(model, backward)
        else:
            comm.mean_grad_during(model, backward)
    assert comm.allgather_obj(gradients(model).tobytes()) == [gradients(model).tobytes()] * size


def check_updaters_equal_one_process(device):
    def train(dataset, batch, is_shared, **options):
        model = L.Classifier(chainer.Sequential(*(link.copy("copy") for link in layers(device))))
        model.predictor[3].W = model.predictor[0].W
        model.predictor[1].freeze()
        optimizer = chainer.optimizers.MomentumSGD(0.1).setup(model)
        if is_shared:
            optimizer = chainermn.create_multi_node_optimizer(optimizer, comm)
            optimizer.update(model, *device.send(examples()))  # This only broadcasts.
        iterator = SerialIterator(dataset, batch, shuffle=False)
        updater = training.StandardUpdater(iterator, optimizer, device=device, **options)
        for _ in range(6):
            updater.update()
        assert model.predictor[1].W.grad is None
        return weights(model)

    dataset = chainer.datasets.TupleDataset(*examples())
    expected = train(dataset, 4 * size, False)
    for static in False, True:
        for accumulate in 1, 2:
            actual = train(dataset[rank::size], 4 // accumulate, True, static=static, accumulate=accumulate)
            assert_allclose(actual, expected, atol=1e-5, err_msg=f"{static=}, {accumulate=}")


def check_static_update_replays_and_averages(device):
    def train(is_static):
        model = layers(device)
        optimizer = chainermn.create_multi_node_optimizer(chainer.optimizers.MomentumSGD(0.1), comm).setup(model)

        def lossfun(x):
            return F.mean(through(model, x, [3, rank, 3]))  # No other rank uses this rank's link.

        step = static_update(optimizer, lossfun) if is_static else functools.partial(optimizer.update, lossfun)
        with mock.patch.object(L.Linear, "forward", autospec=True, side_effect=L.Linear.forward) as forward:
            for i in range(6):
                forward.reset_mock()
                step(chainer.as_variable(device.send(examples()[0][rank::size] + i)))
        return weights(model), forward.called

    (expected, _), (actual, ran_in_python) = train(False), train(True)
    assert not ran_in_python
    assert_allclose(actual, expected, atol=1e-6)
    assert comm.allgather_obj(actual.tobytes()) == [actual.tobytes()] * size


def check_different_models_are_refused():
    with pytest.raises(ValueError, match=r"rank 0 has /W of shape \(2, 3\).*rank 1 has /W of shape \(3, 2\)"):
        comm.bcast_data(L.Linear(2, 3, nobias=True) if rank == 1 else L.Linear(3, 2, nobias=True))
    layer = L.Linear(1, 1)
    layer.zerograds()
    if rank == 1:
        layer.b.cleargrad()
    with pytest.raises(ValueError, match="/b"):
        comm.multi_node_mean_grad(layer)
    with pytest.raises(ValueError, match="rank 0 calls bcast with root 0 where rank 1 calls allgather"):
        comm.allgather_obj(1) if rank else comm.bcast_obj(1)


def check_collective_gradients(device):
    total = size * (size + 1) / 2
    x = variable(device, rank)
    sum(y * (rank + 1) for y in functions.allgather(comm, x)).backward()
    assert host(x.grad) == total

    xs = [variable(device, r) for r in range(size)]
    (functions.alltoall(comm, xs)[0] * (rank + 1)).backward()
    assert [host(x.grad) for x in xs] == [(r + 1) * (rank == 0) for r in range(size)]

    x = variable(device, 5)
    y = functions.bcast(comm, x if rank == 1 else None, 1)
    (y * (rank + 1)).backward()
    assert host(y) == 5 and (rank != 1 or host(x.grad) == total)

    x = variable(device, rank)
    ys = functions.gather(comm, x)
    (sum(y * y for y in ys) if rank == 0 else ys).backward()
    assert host(x.grad) == 2 * rank

    xs = [variable(device, r) for r in range(size)]
    (functions.scatter(comm, xs if rank == 0 else None) ** 2).backward()
    assert rank != 0 or [host(x.grad) for x in xs] == [2 * r for r in range(size)]


def check_a_ring_of_stages(device):
    np.random.seed(0)
    layers = [L.Linear(3, 3).to_device(device) for _ in range(size + 2)]
    whole = chainer.Sequential(*copy.deepcopy(layers))
    model = chainermn.MultiNodeChainList(comm)
    model.add_link(layers[rank], preceding if rank else None, following)
    if rank == 0:
        model.add_link(layers[size], preceding, 0)
        model.add_link(layers[size + 1], 0)
    x = device.send(examples(4)[0])
    for net in (whole, model):
        net.cleargrads()
        F.sum(net(x) ** (2 if net is whole or rank == 0 else 1)).backward()
    for i in [rank, size, size + 1] if rank == 0 else [rank]:
        assert_allclose(host(layers[i].W.grad), host(whole[i].W.grad), 1e-5)


def check_tuples_and_labels_between_ranks(device):
    x = variable(device, 3)
    if rank == 0:
        delegate = functions.send((x, device.send(np.array([2], "int32")), x * 2), comm, 1)
        functions.pseudo_connect(delegate, x)[0].backward()
        assert host(x.grad) == 1 + 6
    elif rank == 1:
        a, label, _ = functions.recv(comm, 0)
        assert host(label) == 2
        (a * a).backward()
    with pytest.raises(ValueError, match="cannot exchange"):
        functions.send(x, comm, rank)


def check_recurrent_states_travel():
    np.random.seed(0)
    rnn, x = L.NStepLSTM(1, 3, 2, 0), examples(size)[0]
    expected = rnn(None, None, [x])[2][0]
    rnn.cleargrads()
    F.sum(expected).backward()
    gradient = rnn[0].w0.grad.copy()
    stage = chainermn.links.create_multi_node_n_step_rnn(rnn, comm, preceding if rank else None, following or None)
    _, _, (y,), delegate = stage([x[rank : rank + 1]])
    rnn.cleargrads()
    F.sum(functions.pseudo_connect(delegate, y)[0]).backward()
    assert_allclose(y.array[0], expected.array[rank], 1e-5)
    assert_allclose(comm.allreduce(rnn[0].w0.grad), gradient, atol=1e-6)


def check_batch_normalization_of_unequal_batches(device):
    def run(link, array, weight):
        x = chainer.Variable(device.send(array))
        y = link.to_device(device)(x)
        (gx,) = chainer.grad([F.sum(y**3 * device.send(weight))], [x], enable_double_backprop=True)
        F.sum(gx * gx).backward()
        return [host(a) for a in (y, gx, x.grad)], [host(link.avg_mean), host(link.avg_var)]

    x, weight = np.random.default_rng(0).normal(size=(2, 7, 3, 2))
    x += 1000
    mine = slice(rank, None, size)
    expected, expected_statistics = run(L.BatchNormalization(3, dtype="float64"), x, weight)
    link = chainermn.links.MultiNodeBatchNormalization(3, comm, dtype="float64")
    actual, statistics = run(link, x[mine], weight[mine])
    assert_allclose(actual, np.array(expected)[:, mine], 1e-6, 1e-8)
    assert_allclose(statistics, expected_statistics)


def trainer_for(stop, out="out"):
    model = network(rank)
    model.predictor.append(F.dropout)
    optimizer = chainermn.create_multi_node_optimizer(chainer.optimizers.Adam(0.05), comm).setup(model)
    dataset = chainermn.scatter_dataset(chainer.datasets.TupleDataset(*examples()), comm)
    return training.Trainer(training.StandardUpdater(SerialIterator(dataset, 4), optimizer), stop, out), model


def check_evaluators():
    link = chainer.Link()
    iterator = SerialIterator(np.full((rank + 1, 1), rank, "float32"), 1, repeat=False, shuffle=False)
    evaluator = training.extensions.Evaluator(iterator, link, eval_func=lambda x: chainer.report({"x": x.sum()}, link))
    assert chainermn.create_multi_node_evaluator(evaluator, comm)() == {"main/x": (size - 1) / 2}

    class Collector(extensions.GenericMultiNodeEvaluator):
        def calc_local(self, x):
            return x.item()

        def aggregate(self, results):
            return sorted(results)

    assert Collector(comm, iterator, link)() == ([r for r in range(size) for _ in range(r + 1)] if rank == 0 else None)


def check_aggregation_and_early_stopping():
    stop = extensions.MultiNodeEarlyStoppingTrigger(comm, check_trigger=(2, "iteration"), monitor="score", patience=1)
    trainer, model = trainer_for(stop)
    seen = []

    @training.make_extension(priority=training.PRIORITY_WRITER)
    def score(trainer):
        # Rank 0 alone would go on for ever; the mean gets worse after the fourth iteration.
        i = trainer.updater.iteration
        chainer.report({"score": -i if rank == 0 or i <= 4 else 100, "rank": rank + i})

    trainer.extend(score)
    trainer.extend(extensions.ObservationAggregator(comm, "rank", "mean", comm_trigger=(3, "iteration")))
    trainer.extend(lambda trainer: seen.append(trainer.observation.get("mean")))
    trainer.run()
    assert seen == [None, None, (size - 1) / 2 + 2, None, None, (size - 1) / 2 + 5]

    statistics = model.predictor[1]
    expected = np.mean(comm.allgather(statistics.avg_var), 0)
    extensions.AllreducePersistent(model, comm)()
    assert_allclose(statistics.avg_var, expected, 1e-6)


def check_replicated_snapshots():
    def run():
        trainer, model = trainer_for((3, "iteration"), f"snapshots{rank}")
        snapshot = training.extensions.snapshot(autoload=True)
        trainer.extend(extensions.multi_node_snapshot(comm, snapshot, [[1, 0]]), trigger=(3, "iteration"))
        trainer.run()
        return weights(model)

    first = run()
    assert os.path.exists(f"snapshots{rank}/snapshot_iter_3") == (rank != 0)
    assert_array_equal(run(), first)


def checks():
    for name, check in list(globals().items()):
        if name.startswith("check_"):
            for arguments in [[device] for device in DEVICES] if check.__code__.co_argcount else [[]]:
                check(*arguments)
    check_training_equals_one_process(DEVICES[0], "pure_nccl", loss_scale=8)
    print(f"rank {rank} passed")


def gpu():
    import cupy

    for name in ("@cupy", "cuda"):
        device = chainer.get_device(f"{name}:{comm.intra_rank % cupy.cuda.runtime.getDeviceCount()}")
        with chainer.using_device(device):
            for route in ("pure_nccl", "flat", "non_cuda_aware"):
                check_training_equals_one_process(device, route)
            if size > 1:
                check_arrays(device)
                check_collective_gradients(device)


def checkpointed(stop_with=None):
    def stop_rank_1(trainer):
        if stop_with and rank == 1 and trainer.updater.iteration == 9:
            stop_with()

    trainer, model = trainer_for((12, "iteration"))
    checkpointer = chainermn.create_multi_node_checkpointer("job", comm, cp_interval=2, gc_interval=1)
    trainer.extend(checkpointer, trigger=(2, "iteration"))
    trainer.extend(stop_rank_1)
    checkpointer.maybe_load(trainer)
    return trainer, model


def resume():
    whole, expected = trainer_for((12, "iteration"))
    whole.run()
    assert sorted(name for name in os.listdir("out") if name.startswith(f"job.{rank}")) == [
        f"job.{rank}.{i}" for i in (6, 8)
    ]
    trainer, model = checkpointed()
    assert trainer.updater.iteration == 8
    trainer.run()
    assert_array_equal(weights(model), weights(expected))


def across_hosts():
    """Trains as one process does, and then loses a rank."""
    assert (comm.inter_rank, comm.inter_size, comm.intra_size) == (rank, size, 1)
    for device in DEVICES:
        check_training_equals_one_process(device)
        check_overlap_changes_no_result(device)
    ones = np.ones(2**20, "float32")
    assert (comm.allreduce(ones) == size).all()
    received = next(line for line in Path("/proc/net/dev").read_text().splitlines() if "eth0" in line).split()[1]
    assert int(received) >= ones.nbytes, "the ranks did not use the network"
    print(f"rank {rank} passed", flush=True)


def cut_off():
    assert os.environ["HOSTS_STAGE"] == "login"  # So this interface is one that hosts.sh made.
    subprocess.run(["ip", "link", "set", "eth0", "down"], check=True)


def lose_a_rank(how):
    trainer, _ = checkpointed(how)
    chainermn.create_communicator(timeout=2)
    trainer.run()


def busy():
    """A rank that takes longer than the timeout is not given up, and the program may finalize MPI itself."""
    chainermn.create_communicator(timeout=2)
    time.sleep(3 * (rank == 1))
    assert comm.allreduce_obj(1) == size
    MPI.Finalize()


def kill():
    os.kill(os.getpid(), signal.SIGKILL)


JOBS = {
    "checks": checks,
    "across_hosts": across_hosts,
    "busy": busy,
    "cut": lambda: lose_a_rank(cut_off),
    "gpu": gpu,
    "resume": resume,
    "die": lambda: checkpointed(kill)[0].run(),
    "fail": lambda: checkpointed(lambda: 1 / 0)[0].run(),
    "leave": lambda: checkpointed(sys.exit)[0].run(),
}

if __name__ == "__main__":
    for job in sys.argv[1:]:
        JOBS[job]()

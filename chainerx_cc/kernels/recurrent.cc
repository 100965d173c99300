#include "kernels/recurrent.h"

#include <algorithm>
#include <vector>

#include "base/parallel.h"
#include "kernels/copy.h"
#include "kernels/gemm.h"
#include "kernels/isa.h"

namespace chainerx {
namespace {

constexpr int64_t kUnitWork = 16;  // One unit's activations, in additions.

Array DenseOrNull(const Array& a) { return a ? Dense(a) : a; }

template <class T>
T* ItemOrNull(const Array& a, int64_t index) {
  return a ? a.data<T>() + index : nullptr;
}

void CopyOrZero(const Array& to, const Array& from) {
  if (to) from ? CopyInto(to, from) : Fill(to, 0);
}

void RunLstm(const KernelCall& call) {
  const Array c = Dense(call.in[0]), x = Dense(call.in[1]), &next = call.out[0], &h = call.out[1];
  VisitFloat(c.dtype(), [&]<class T>(T) {
    ParallelFor(h.size(), GrainFor(kUnitWork), [&](int64_t i, int64_t end) {
      Loops<RecurrentLoops<T>>().lstm(end - i, c.data<T>() + i, x.data<T>() + 4 * i, next.data<T>() + i,
                                      h.data<T>() + i);
    });
    std::copy(c.data<T>() + h.size(), c.data<T>() + c.size(), next.data<T>() + h.size());
  });
}

void RunLstmGrad(const KernelCall& call) {
  const Array c = Dense(call.in[0]), x = Dense(call.in[1]), g_next = DenseOrNull(call.in[2]),
              gh = DenseOrNull(call.in[3]);
  const Array &gc = call.out[0], &gx = call.out[1];
  VisitFloat(c.dtype(), [&]<class T>(T) {
    ParallelFor(x.size() / 4, GrainFor(kUnitWork), [&](int64_t i, int64_t end) {
      Loops<RecurrentLoops<T>>().lstm_grad(end - i, c.data<T>() + i, x.data<T>() + 4 * i, ItemOrNull<T>(g_next, i),
                                           ItemOrNull<T>(gh, i), gc.data<T>() + i, gx.data<T>() + 4 * i);
    });
    for (int64_t i = x.size() / 4; i < c.size(); ++i) gc.data<T>()[i] = g_next ? g_next.data<T>()[i] : 0;
  });
}

// Calls step(packed, sequence, count) for each step in order: `count` sequences from `sequence` on, whose rows in the
// packed arrays begin at `packed`.
//
// Sequences are independent, so each thread takes some of them through all the steps and never waits for another. But
// then each reads all the weights at every step. If it has too few sequences to pay for that, the threads share each
// step instead.
void ForEachStep(List<Scalar> attrs, bool backwards, int64_t batch, int64_t weights,
                 FunctionRef<void(int64_t packed, int64_t sequence, int64_t count)> step) {
  constexpr int64_t kCachedWeights = 1 << 18, kThreadWork = 1 << 18;
  const int steps = attrs.size() - 2;
  const auto size = [&](int t) { return attrs[t + 2].as_int(); };
  std::vector<int64_t> first(steps + 1);
  for (int t = 0; t < steps; ++t) first[t + 1] = first[t] + size(t);

  const int64_t fewest = weights <= kCachedWeights ? 3 : 32;
  const int64_t tasks =
      std::clamp<int64_t>(std::min(batch / fewest, first[steps] * (weights + 1024) / kThreadWork), 1, ThreadCount());
  // The earlier sequences are the longer ones, so equal shares of the rows are not equal shares of the batch.
  const auto boundary = [&](int64_t task) {
    int64_t sequence = 0;
    for (int64_t rows = 0; rows * tasks < first[steps] * task; ++sequence) {
      for (int t = 0; t < steps; ++t) rows += size(t) > sequence;
    }
    return sequence;
  };
  ParallelTasks(tasks, [&](int64_t task) {
    const int64_t begin = boundary(task), end = boundary(task + 1);
    for (int i = 0; i < steps; ++i) {
      const int t = backwards ? steps - 1 - i : i;
      if (size(t) > begin && end > begin) step(first[t] + begin, begin, std::min(end, size(t)) - begin);
    }
  });
}

template <class T>
void Recurrence(const KernelCall& call) {
  const Cell cell = static_cast<Cell>(call.attrs[0].as_int());
  const Array input = Dense(call.in[0]), w = Dense(call.in[1]), bias = Dense(call.in[2]);
  const Array &y = call.out[0], &h = call.out[1], &c = call.out[2];
  const Array &gates = call.out[3], &h_before = call.out[4], &memory = call.out[5];
  CopyOrZero(h, call.in[3]);
  CopyOrZero(c, call.in[4]);
  if (y.size() == 0) return;
  const int64_t width = w.dim(0), n = w.dim(1);
  const PackedMatrix<T> weights(n, width, {w.data<T>(), n, true});
  ForEachStep(
      call.attrs, call.attrs[1].as_bool(), h.dim(0), w.size(), [&](int64_t packed, int64_t sequence, int64_t count) {
        weights.Multiply(count, {h.data<T>() + sequence * n, n}, gates.data<T>() + packed * width, width, false);
        ParallelFor(count, GrainFor(kUnitWork * n), [&](int64_t begin, int64_t end) {
          for (int64_t i = begin; i < end; ++i) {
            const int64_t wide = (packed + i) * width, row = (packed + i) * n, state = (sequence + i) * n;
            Loops<RecurrentLoops<T>>().forward(
                cell, n,
                {input.data<T>() + wide, bias.data<T>(), gates.data<T>() + wide, h.data<T>() + state,
                 ItemOrNull<T>(c, state), y.data<T>() + row, h_before.data<T>() + row, ItemOrNull<T>(memory, row)});
          }
        });
      });
}

template <class T>
void RecurrenceGrad(const KernelCall& call) {
  const Cell cell = static_cast<Cell>(call.attrs[0].as_int());
  const Array w = Dense(call.in[0]), gates = Dense(call.in[1]), h_before = Dense(call.in[2]);
  const Array memory = DenseOrNull(call.in[3]), gy = DenseOrNull(call.in[4]);
  const Array &g_input = call.out[0], &g_hidden = call.out[1] ? call.out[1] : g_input, &gh = call.out[2],
              &gc = call.out[3];
  CopyOrZero(gh, call.in[5]);
  CopyOrZero(gc, call.in[6]);
  if (gates.size() == 0) return;
  const int64_t width = w.dim(0), n = w.dim(1);
  const PackedMatrix<T> weights(width, n, {w.data<T>(), n});
  ForEachStep(
      call.attrs, !call.attrs[1].as_bool(), gh.dim(0), w.size(), [&](int64_t packed, int64_t sequence, int64_t count) {
        ParallelFor(count, GrainFor(kUnitWork * n), [&](int64_t begin, int64_t end) {
          for (int64_t i = begin; i < end; ++i) {
            const int64_t wide = (packed + i) * width, row = (packed + i) * n, state = (sequence + i) * n;
            Loops<RecurrentLoops<T>>().backward(
                cell, n,
                {gates.data<T>() + wide, h_before.data<T>() + row, ItemOrNull<T>(memory, row), ItemOrNull<T>(gy, row),
                 gh.data<T>() + state, ItemOrNull<T>(gc, state), g_input.data<T>() + wide, g_hidden.data<T>() + wide});
          }
        });
        weights.Multiply(count, {g_hidden.data<T>() + packed * width, width}, gh.data<T>() + sequence * n, n, true);
      });
}

void RunRecurrence(const KernelCall& call) {
  VisitFloat(call.in[0].dtype(), [&]<class T>(T) { Recurrence<T>(call); });
}

void RunRecurrenceGrad(const KernelCall& call) {
  VisitFloat(call.in[0].dtype(), [&]<class T>(T) { RecurrenceGrad<T>(call); });
}

}  // namespace

const Kernel kLstm{"lstm", RunLstm, [](const KernelCall& call) { return call.in[0].ndim() == 2; }};
const Kernel kLstmGrad{"lstm_grad", RunLstmGrad, Kernel::Always};
const Kernel kRecurrence{"recurrence", RunRecurrence, Kernel::Always};
const Kernel kRecurrenceGrad{"recurrence_grad", RunRecurrenceGrad, Kernel::Always};

}  // namespace chainerx

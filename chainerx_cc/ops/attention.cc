#include "ops/attention.h"

#include <cmath>

#include "kernels/attention.h"
#include "ops/autocast.h"
#include "ops/creation.h"
#include "ops/elementwise.h"
#include "ops/fused.h"
#include "ops/op.h"
#include "ops/products.h"
#include "ops/reduction.h"
#include "ops/softmax.h"
#include "ops/views.h"

namespace chainerx {
namespace {

const OpDef kAttentionOp = Describe<Attention>("attention", "q k v mask? causal? scale dropout key?");

enum Input { kQ, kK, kV, kMask, kKey };

Shape BatchOf(const Array& a) { return Part(a.shape(), 0, a.ndim() - 2); }

struct Settings {
  Shape batch, key_batch;  // They differ in the number of heads.
  int64_t queries, keys;
  std::optional<int64_t> diagonal;  // Query i sees no key after i + diagonal.
  double scale, dropout;
  Dtype compute;
  bool autocast;

  int64_t group() const { return batch == key_batch ? 1 : batch.back() / key_batch.back(); }
  Shape scores() const { return Join(batch, {queries, keys}); }
  Scalars Attributes() const { return {group(), diagonal.value_or(keys), scale, dropout, autocast}; }
};

// Keys or values, with each head repeated for its group of query heads.
Array ForEachQueryHead(const Settings& s, const Array& a) {
  if (s.group() == 1 || a.ndim() < 3 || a.dim(-3) == 1) return a;
  const Shape outer = Part(a.shape(), 0, a.ndim() - 3), matrix{a.dim(-2), a.dim(-1)};
  const Array repeated = BroadcastTo(ExpandDims(a, -3), Join(Join(outer, {a.dim(-3), s.group()}), matrix));
  return Reshape(repeated, Join(Join(outer, {s.batch.back()}), matrix));
}

Array CompositeAttention(const Settings& s, const Arrays& in) {
  const AutocastScope precision(s.autocast);
  const Array q = AsType(in[kQ], s.compute) * s.scale;
  const Array k = ForEachQueryHead(s, AsType(in[kK], s.compute)), v = ForEachQueryHead(s, AsType(in[kV], s.compute));
  const auto mix = [&](const Array& scores, const Array& values) {
    const Array weights = Softmax(scores, Axes{-1});
    return Matmul(in[kKey] ? weights * DropoutMask(in[kKey], s.scores(), s.compute, s.dropout) : weights, values);
  };
  if (!in[kMask] && !s.diagonal) return AsType(mix(Matmul(q, Swapaxes(k, -1, -2)), v), in[kQ].dtype());

  // A weight of zero does not hide a NaN in a product, so those are taken out, and put back for queries that see them.
  const Array finite_k = IsFinite(k), finite_v = IsFinite(v);
  Array scores = Matmul(q, Swapaxes(Where(finite_k, k, 0), -1, -2));
  const Array columns = ExpandDims(Arange(s.keys, q.device()), 0);
  Array allowed = s.diagonal ? LessEqual(columns, ExpandDims(Arange(s.queries, q.device()), 1) + *s.diagonal)
                             : GreaterEqual(columns, 0);
  if (Array mask = in[kMask]) {
    if (IsFloat(mask.dtype())) {
      const Array addends = AsType(mask, s.compute);
      mask = NotEqual(addends, -INFINITY);
      scores = scores + Where(mask, addends, 0);
    }
    allowed = LogicalAnd(allowed, mask);
  }
  const Array sees = Any(allowed, Axes{-1}, true);
  // The softmax of nothing but -inf is NaN, which would spread to every gradient.
  const Array y = mix(Where(LogicalOr(allowed, LogicalNot(sees)), scores, -INFINITY), Where(finite_v, v, 0));
  const Array faulty = LogicalNot(LogicalAnd(All(finite_k, Axes{-1}, true), All(finite_v, Axes{-1}, true)));
  const Array spoiled = Greater(Matmul(AsType(allowed, s.compute), AsType(faulty, s.compute)), 0);
  return AsType(y * Where(spoiled, NAN, AsType(sees, s.compute)), in[kQ].dtype());
}

// Room for `like`'s rows at another width. If its heads were split from one row of features, they lie so here too, and
// joining them again copies nothing.
Array EmptyRows(const Array& like, const Shape& batch, int64_t width) {
  const int n = like.ndim();
  Shape shape = Join(batch, {like.dim(-2), width});
  if (n < 3 || like.dim(-3) == 1 || like.strides()[n - 3] <= 0 || like.strides()[n - 3] >= like.strides()[n - 2]) {
    return Empty(shape, like.dtype(), like.device());
  }
  Axes order = Range(shape.size());
  std::swap(order[batch.size() - 1], order[batch.size()]);
  std::swap(shape[batch.size() - 1], shape[batch.size()]);
  return Empty(shape, like.dtype(), like.device()).Permuted(order);
}

Array FusedAttention(const Settings& settings, const Arrays& in) {
  const Array y = EmptyRows(in[kQ], settings.batch, in[kV].dim(-1));
  const Array statistics = Empty(Join(settings.batch, {settings.queries, 2}), settings.compute, y.device());
  const auto kernel = [&] {
    return TryLaunch(kAttention, in, {y, statistics}, settings.Attributes()) ? Arrays{y.View()} : Arrays{};
  };
  const auto backward = [settings, y, statistics](Saved& s) {
    for (int i : {kQ, kK, kV})
      s.gx[i] = EmptyRows(s.x(i), i == kQ ? settings.batch : settings.key_batch, s.x(i).dim(-1));
    if (s.needs(kMask)) s.gx[kMask] = Empty(settings.scores(), settings.compute, y.device());
    return TryLaunch(kAttentionGrad, {s.x(kQ), s.x(kK), s.x(kV), s.x(kMask), s.x(kKey), y, statistics, s.gy()},
                     {s.gx[kQ], s.gx[kK], s.gx[kV], s.gx[kMask]}, settings.Attributes());
  };
  const auto composite = [settings](const Arrays& in) { return Arrays{CompositeAttention(settings, in)}; };
  return Fused(kAttentionOp.name, in, kernel, backward, composite)[0];
}

void CheckOperands(const Array& q, const Array& k, const Array& v) {
  for (const Array& a : {q, k, v}) {
    if (!IsFloat(a.dtype())) throw DtypeError("attention takes floats, not ", a.dtype());
    if (a.ndim() < 2) throw DimensionError("attention takes matrices, not an array of shape ", a.shape());
  }
  if (q.dim(-1) != k.dim(-1)) throw DimensionError("queries have ", q.dim(-1), " features, but keys ", k.dim(-1));
  if (k.dim(-2) != v.dim(-2)) throw DimensionError("there are ", k.dim(-2), " keys, but ", v.dim(-2), " values");
}

// The leading axes of the result, and those of the keys and values.
std::pair<Shape, Shape> Batches(const Array& q, const Array& k, const Array& v) {
  Shape of_keys = BroadcastShapes(BatchOf(k), BatchOf(v));
  const int64_t heads = q.ndim() > 2 ? q.dim(-3) : 1, key_heads = of_keys.empty() ? 1 : of_keys.back();
  const bool grouped = heads > key_heads && key_heads > 0 && heads % key_heads == 0;
  if (!grouped && heads != key_heads && heads != 1 && key_heads != 1) {
    throw DimensionError(heads, " heads of queries cannot share ", key_heads, " heads of keys equally");
  }
  if (grouped && !of_keys.empty()) of_keys.back() = 1;
  const Shape batch = BroadcastShapes(BatchOf(q), of_keys);
  of_keys = batch;
  if (grouped) of_keys.back() = key_heads;
  return {batch, of_keys};
}

}  // namespace

Array Attention(const Array& q, const Array& k, const Array& v, const Array& mask,
                const std::optional<std::string>& causal, double scale, double dropout, const Array& key) {
  OpScope op(kAttentionOp, q, k, v, mask, causal, scale, dropout, key);
  CheckOperands(q, k, v);
  const auto [batch, key_batch] = Batches(q, k, v);
  const Dtype compute = ComputeType(Promote(q.dtype(), Promote(k.dtype(), v.dtype())));
  const bool autocast = compute == Dtype::kFloat32 && IsAutocasting(q.device());
  Settings s{batch, key_batch, q.dim(-2), k.dim(-2), std::nullopt, scale, dropout, compute, autocast};
  // Broadcast operands take no memory, so nothing else would stop work that could never end.
  CheckShape(s.scores(), 1);
  if (s.keys > int64_t{1} << 31 || Product(s.scores()) > int64_t{1} << 46) {
    throw DimensionError("scores of shape ", s.scores(), " are too many");
  }
  if (causal) {
    if (*causal != "start" && *causal != "end")
      throw ValueError("causal must be 'start' or 'end', not '", *causal, "'");
    s.diagonal = *causal == "end" ? s.keys - s.queries : 0;
  }
  if (mask && mask.dtype() != Dtype::kBool && !IsFloat(mask.dtype())) {
    throw DtypeError("mask must hold booleans or floats, but has dtype ", mask.dtype());
  }
  if (mask && !BroadcastsTo(mask.shape(), s.scores())) {
    throw DimensionError("a mask of shape ", mask.shape(), " does not broadcast to the scores' ", s.scores());
  }
  if (!(dropout >= 0 && dropout < 1)) throw ValueError("dropout must be at least 0 and less than 1, not ", dropout);
  if (key ? key.size() != 1 || key.dtype() != Dtype::kInt64 : dropout > 0) {
    throw ValueError("dropout needs a key of one int64");
  }
  return op.Done(FusedAttention(s, {q, k, v, mask, key}));
}

}  // namespace chainerx

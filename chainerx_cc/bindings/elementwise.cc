#include "ops/elementwise.h"

#include "bindings/bindings.h"

// The elementwise functions, and the tables that Python derives its exports, dtypes and CUDA source from.

namespace chainerx {
namespace {

using enum Elementwise;

void BindRow(py::module_& m, Elementwise op) {
  const ElementwiseInfo& row = InfoOf(op);
  const char* doc = row.doc != nullptr ? row.doc : "";
  if (row.arity() == 1) {
    m.def(row.name, [op](const Array& x) { return Apply(op, {x}); }, "x"_a, doc);
  } else if (row.doc != nullptr) {
    m.def(row.name, [op](const Operand& a, const Operand& b) { return Apply(op, {a, b}); }, "x1"_a, "x2"_a, doc);
  }
}

// An activation whose second operand is a number.
template <Elementwise kOp>
Array WithSetting(const Array& x, double setting) {
  return Apply(kOp, {x, setting});
}

py::list Rows() {
  py::list rows;
  constexpr const char* kTakes[] = {"floats", "numbers", "integers", "anything"};
  for (const ElementwiseInfo& row : kElementwiseRows)
    rows.append(py::make_tuple(row.id, row.name, kTakes[row.takes], row.operands, row.formula, row.doc));
  return rows;
}

py::dict IntegerForms() {
  py::dict forms;
#define CHAINERX_INTEGER_FORM(id, operands, ...) forms[#id] = #__VA_ARGS__;
  CHAINERX_INTEGER_FORMS(CHAINERX_INTEGER_FORM)
  return forms;
}

py::list Dtypes() {
  py::list rows;
  for (int i = 0; i < kDtypeCount; ++i) {
    const auto dtype = static_cast<Dtype>(i);
    rows.append(py::make_tuple(dtype, IsFloat(dtype), ComputeType(dtype), int{InfoOf(dtype).digits}));
  }
  return rows;
}

}  // namespace

void BindElementwise(py::module_& m) {
  for (int row = 0; row < kElementwiseCount; ++row) {
    if (static_cast<Elementwise>(row) != kGelu) BindRow(m, static_cast<Elementwise>(row));
  }
  m.def(
      "where", [](const Array& condition, const Operand& x, const Operand& y) { return Where(condition, x, y); },
      "condition"_a, "x"_a, "y"_a, "x where the condition is nonzero, and y elsewhere.");
  m.def("reciprocal", [](const Array& x) { return 1 / x; }, "x"_a, "1 / x.");
  m.def("gelu", [](const Array& x, bool tanh) { return tanh ? GeluTanh(x) : Gelu(x); }, "x"_a, "tanh"_a = false);
  m.def("leaky_relu", WithSetting<kLeakyRelu>, "x"_a, "slope"_a = 0.2,
        "x where it is at least zero, and slope * x elsewhere.");
  m.def("softplus", WithSetting<kSoftplus>, "x"_a, "beta"_a = 1.0, "log(1 + exp(beta * x)) / beta.");
  m.def("elu", WithSetting<kElu>, "x"_a, "alpha"_a);
  m.def("strict_leaky_relu", WithSetting<kStrictLeakyRelu>, "x"_a, "slope"_a);
  m.def("strict_clipped_relu", WithSetting<kStrictClippedRelu>, "x"_a, "top"_a);

  m.def("elementwise_rows", Rows);
  m.def("integer_forms", IntegerForms);
  m.def("dtype_rows", Dtypes);
}

}  // namespace chainerx

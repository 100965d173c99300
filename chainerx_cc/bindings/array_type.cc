#include "autograd/backward.h"
#include "bindings/bindings.h"
#include "bindings/transforms.h"
#include "kernels/copy.h"
#include "ops/creation.h"
#include "ops/elementwise.h"
#include "ops/in_place.h"
#include "ops/indexing.h"
#include "ops/products.h"
#include "ops/views.h"

// After Python.h, which it needs.
#include <structmember.h>

// The slots of chainerx.ndarray: its lifetime, attributes and operators. Its methods are bound beside their routines.

namespace chainerx {

PyTypeObject* array_type = nullptr;

py::object Wrap(Array array) {
  if (!array) return py::none();
  ArrayBody& body = *array.body();
  if (body.wrapper != nullptr) return py::reinterpret_borrow<py::object>(static_cast<PyObject*>(body.wrapper));
  py::object object = Steal(array_type->tp_alloc(array_type, 0));
  new (&reinterpret_cast<PyArray*>(object.ptr())->array) Array(std::move(array));
  body.wrapper = object.ptr();
  return object;
}

namespace {

PyObject* New(PyTypeObject*, PyObject* args, PyObject* kwargs) {
  const char* names[] = {"shape", "dtype", "device", nullptr};
  PyObject *shape, *dtype, *device = Py_None;
  if (!PyArg_ParseTupleAndKeywords(args, kwargs, "OO|O:ndarray", const_cast<char**>(names), &shape, &dtype, &device))
    return nullptr;
  return Guarded([&] {
    const std::optional<Shape> dims = ToInts(shape);
    if (!dims) throw py::type_error("a shape is an integer or a sequence of integers");
    return Wrap(NewArray(*dims, std::nullopt, ToDtype(dtype), ToDeviceOrDefault(device)));
  });
}

void Dealloc(PyObject* object) {
  auto* self = reinterpret_cast<PyArray*>(object);
  self->array.body()->wrapper = nullptr;
  if (self->weak_references != nullptr) PyObject_ClearWeakRefs(object);
  self->array.~Array();
  array_type->tp_free(object);
  Py_DECREF(array_type);
}

py::object NotImplemented() { return py::reinterpret_borrow<py::object>(Py_NotImplemented); }

// Calls f(a, b) if both are operands. Other types get their own turn, except NumPy's, which would quietly convert ours.
template <class F>
PyObject* WithOperands(PyObject* left, PyObject* right, F f) {
  return Guarded([&] {
    const std::optional<Operand> a = py::detail::cx::LoadOperand(left), b = py::detail::cx::LoadOperand(right);
    if (a && b) return Wrap(f(*a, *b));
    // A NumPy model is traced or transformed on core arrays, and may still make its constants with NumPy.
    if ((IsTracing() || Lifted()) && (a || b) && IsNumpyArray(a ? right : left) && (a ? a : b)->array) {
      const Operand other = FromNumpy(py::handle(a ? right : left).attr("copy")(), (a ? a : b)->array.device());
      return Wrap(f(a.value_or(other), b.value_or(other)));
    }
    if (IsNumpyArray(left) || IsNumpyArray(right)) {
      throw py::type_error(
          "a chainerx.ndarray and a numpy.ndarray cannot be combined: convert one with chainerx.asarray or "
          "chainerx.to_numpy");
    }
    return NotImplemented();
  });
}

template <auto kFunction>
PyObject* BinarySlot(PyObject* a, PyObject* b) {
  return WithOperands(a, b, kFunction);
}

template <Elementwise kOp>
PyObject* InPlaceSlot(PyObject* self, PyObject* other) {
  return WithOperands(self, other,
                      [](const Operand& a, const Operand& b) { return ApplyInPlace(kOp, a.array, b), a.array; });
}

template <auto kFunction>
PyObject* UnarySlot(PyObject* self) {
  return Guarded([&] { return py::cast(kFunction(Unwrap(self))); });
}

template <auto kFunction>
constexpr PyGetSetDef Attribute(const char* name, const char* doc, setter set = nullptr) {
  return {name, [](PyObject* self, void*) { return UnarySlot<kFunction>(self); }, set, doc, nullptr};
}

PyObject* PowerSlot(PyObject* a, PyObject* b, PyObject* modulus) {
  return modulus == Py_None ? BinarySlot<Power>(a, b) : NotImplemented().release().ptr();
}

Array MatmulOperands(const Operand& a, const Operand& b) {
  if (!a.array || !b.array) throw DimensionError("matmul does not take a scalar");
  return Matmul(a.array, b.array);
}

Array Invert(const Array& a) { return a.dtype() == Dtype::kBool ? LogicalNot(a) : BitwiseXor(a, -1); }
double AsDouble(const Array& a) { return Item(a).as_double(); }

PyObject* AsInt(PyObject* self) {
  return Guarded([&] { return Steal(PyNumber_Long(FromScalar(Item(Unwrap(self))).ptr())); });
}

PyObject* Compare(PyObject* a, PyObject* b, int op) {
  constexpr Array (*kComparisons[])(const Operand&, const Operand&) = {Less,     LessEqual, Equal,
                                                                       NotEqual, Greater,   GreaterEqual};
  return WithOperands(a, b, kComparisons[op]);
}

int IsTrue(PyObject* self) {
  PyObject* value = Guarded([&] { return py::bool_(Item(Unwrap(self)).as_bool()); });
  return value == nullptr ? -1 : Steal(value).ptr() == Py_True;
}

Py_ssize_t Length(PyObject* self) {
  if (Unwrap(self).ndim() > 0) return Unwrap(self).dim(0);
  PyErr_SetString(PyExc_TypeError, "an array with no axes has no length");
  return -1;
}

PyObject* Subscript(PyObject* self, PyObject* key) {
  return Guarded([&] {
    const std::optional<Key> basic = ToKey(key);
    return basic ? Wrap(At(Unwrap(self), *basic)) : py::handle(self).attr("_advanced_getitem")(py::handle(key));
  });
}

PyObject* ItemAt(PyObject* self, Py_ssize_t index) {
  return Guarded([&] { return Wrap(At(Unwrap(self), {{Index::kInteger, index}})); });
}

PyObject* Iterate(PyObject* self) { return Length(self) < 0 ? nullptr : PySeqIter_New(self); }

Py_hash_t Hash(PyObject* self) { return PyBaseObject_Type.tp_hash(self); }

int AssignGrad(PyObject* self, PyObject* value, void*) {
  PyObject* result = PyObject_CallMethod(self, "set_grad", "(O)", value != nullptr ? value : Py_None);
  Py_XDECREF(result);
  return result != nullptr ? 0 : -1;
}

#define CHAINERX_GETTER(expression) [](const Array& a) { return expression; }

PyGetSetDef attributes[] = {
    Attribute<CHAINERX_GETTER(a.shape())>("shape", "The length of each axis."),
    Attribute<CHAINERX_GETTER(a.strides())>("strides", "The bytes between neighbours on each axis."),
    Attribute<CHAINERX_GETTER(a.ndim())>("ndim", "The number of axes."),
    Attribute<CHAINERX_GETTER(a.size())>("size", "The number of items."),
    Attribute<CHAINERX_GETTER(a.dtype())>("dtype", "The type of the items, as a NumPy dtype."),
    Attribute<CHAINERX_GETTER(a.item_size())>("itemsize", "The bytes in one item."),
    Attribute<CHAINERX_GETTER(a.nbytes())>("nbytes", "The bytes in all the items."),
    Attribute<CHAINERX_GETTER(&a.device())>("device", "Where the items are."),
    Attribute<CHAINERX_GETTER(a.offset())>("offset", "The bytes from the start of the storage to the first item."),
    Attribute<CHAINERX_GETTER(reinterpret_cast<uintptr_t>(a.storage()->data))>("data_ptr", "The storage's address."),
    Attribute<CHAINERX_GETTER(ByteRange(a.shape(), a.strides(), a.item_size()).second + a.offset())>(
        "data_size", "The bytes from the start of the storage to the end of the furthest item."),
    Attribute<CHAINERX_GETTER(a.is_contiguous())>("is_contiguous", "Whether the items are in C order with no gaps."),
    Attribute<CHAINERX_GETTER(Transpose(a))>("T", "A view with the axes reversed."),
    Attribute<CHAINERX_GETTER(GetGrad(a))>("grad", "The gradient on the default graph.", AssignGrad),
    {},
};

PyMemberDef members[] = {{"__weaklistoffset__", T_PYSSIZET, offsetof(PyArray, weak_references), READONLY, nullptr}, {}};

template <class T>
PyType_Slot TypeSlot(int id, T* pointer) {
  return {id, (void*)pointer};
}

}  // namespace

void BindArrayType(py::module_& m) {
  using enum Elementwise;
  PyType_Slot slots[] = {
      TypeSlot(Py_tp_doc, "A strided array on a device, which can record the operations on it for backprop."),
      TypeSlot(Py_tp_new, New),
      TypeSlot(Py_tp_dealloc, Dealloc),
      TypeSlot(Py_tp_getset, attributes),
      TypeSlot(Py_tp_members, members),
      TypeSlot(Py_tp_richcompare, Compare),
      TypeSlot(Py_tp_hash, Hash),
      TypeSlot(Py_tp_iter, Iterate),
      TypeSlot(Py_mp_length, Length),
      TypeSlot(Py_mp_subscript, Subscript),
      TypeSlot(Py_sq_length, Length),
      TypeSlot(Py_sq_item, ItemAt),
      TypeSlot(Py_nb_bool, IsTrue),
      TypeSlot(Py_nb_int, AsInt),
      TypeSlot(Py_nb_float, UnarySlot<AsDouble>),
      TypeSlot(Py_nb_negative, UnarySlot<Negative>),
      TypeSlot(Py_nb_positive, UnarySlot<Copy>),
      TypeSlot(Py_nb_absolute, UnarySlot<Absolute>),
      TypeSlot(Py_nb_invert, UnarySlot<Invert>),
      TypeSlot(Py_nb_power, PowerSlot),
      TypeSlot(Py_nb_matrix_multiply, BinarySlot<MatmulOperands>),
#define CHAINERX_OPERATOR(slot, Name) \
  TypeSlot(Py_nb_##slot, BinarySlot<Name>), TypeSlot(Py_nb_inplace_##slot, InPlaceSlot<k##Name>)
      CHAINERX_OPERATOR(add, Add),
      CHAINERX_OPERATOR(subtract, Subtract),
      CHAINERX_OPERATOR(multiply, Multiply),
      CHAINERX_OPERATOR(true_divide, Divide),
      CHAINERX_OPERATOR(floor_divide, FloorDivide),
      CHAINERX_OPERATOR(remainder, Mod),
      CHAINERX_OPERATOR(and, BitwiseAnd),
      CHAINERX_OPERATOR(or, BitwiseOr),
      CHAINERX_OPERATOR(xor, BitwiseXor),
      CHAINERX_OPERATOR(lshift, LeftShift),
      CHAINERX_OPERATOR(rshift, RightShift),
      {},
  };
  PyType_Spec spec{"chainerx.ndarray", sizeof(PyArray), 0, Py_TPFLAGS_DEFAULT, slots};
  py::object type = Steal(PyType_FromSpec(&spec));
  type.attr("__array_priority__") = 100;  // Makes NumPy's operators defer to ours.
  m.attr("ndarray") = type;
  array_type = reinterpret_cast<PyTypeObject*>(type.release().ptr());
}

}  // namespace chainerx

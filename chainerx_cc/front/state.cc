#include <bit>
#include <memory_resource>
#include <unordered_map>

#include "front/framework.h"

// Describes everything that a static chain's call can depend on: see chainer/graph_optimizations/_manager.py.
// It runs before every replay, and visits every attribute of every link.

namespace chainerx {
namespace {

// A container beyond this size, such as a vocabulary, counts only by its identity and length.
constexpr Py_ssize_t kLargeContainer = 1024;

class StateWalker {
 public:
  StateWalker(py::handle link_type, py::handle ignored) : link_{link_type}, ignored_(ignored) { key_.reserve(512); }

  // Returns the key, the arrays and Variables, the links, and the objects that the key knows only by address.
  py::tuple Run(py::handle roots) {
    Add(IsRecording(DefaultContext(), kDefaultGraph));
    Visit(roots, 0);
    return py::make_tuple(py::bytes(reinterpret_cast<const char*>(key_.data()), key_.size() * sizeof(int64_t)), arrays_,
                          links_, others_);
  }

 private:
  void Add(int64_t value) { key_.push_back(value); }
  void Add(const void* address) { Add(reinterpret_cast<intptr_t>(address)); }

  // Adds the number of the first visit to an address, so that the key tells what is shared. True if this is the first.
  bool AddIdentity(const void* address) {
    const auto [entry, is_new] = seen_.try_emplace(address, seen_.size());
    Add(entry->second);
    return is_new;
  }

  void Visit(py::handle value, int depth) {
    PyObject* object = value.ptr();
    if (object == Py_None || PyBool_Check(object)) return Add(object);
    if (PyUnicode_CheckExact(object)) return Add(PyObject_Hash(object));
    if (depth > 4 * kMaxNdim)
      throw py::value_error("static_graph: the chain's attributes or arguments are nested too deeply");
    const bool is_variable = framework().variable.Has(value);
    Add(is_variable ? nullptr : Py_TYPE(object));
    if (is_variable)
      return VisitArray(value, RawArrayOf(value), framework().variable.requires_grad(value).ptr() == Py_True);
    if (IsArray(value) || IsNumpyArray(value) || Class{framework().gpu_array_type}.Has(value))
      return VisitArray(value, value, false);
    if (link_.Has(value)) return VisitLink(value, depth);
    if (PyList_Check(object) || PyTuple_Check(object) || PyDict_Check(object) || PyAnySet_Check(object)) {
      if (VisitContainer(value, depth)) return;
    } else if (const std::optional<Scalar> scalar = ToScalar(value)) {
      return Add(IsFloat(scalar->dtype()) ? std::bit_cast<int64_t>(scalar->as_double()) : scalar->as_int());
    }
    Add(object);
    others_.append(value);
  }

  bool VisitContainer(py::handle container, int depth) {
    PyObject* object = container.ptr();
    const Py_ssize_t size = py::len(container);
    Add(size);
    if (size > kLargeContainer) return false;
    if (PyDict_Check(object)) {
      VisitItems(container, depth, false);
    } else if (!PyAnySet_Check(object)) {
      for (Py_ssize_t i = 0; i < PySequence_Fast_GET_SIZE(object); ++i) {
        Visit(py::reinterpret_borrow<py::object>(PySequence_Fast_GET_ITEM(object, i)), depth + 1);
      }
    }
    return true;
  }

  void VisitItems(py::handle dict, int depth, bool may_ignore) {
    PyObject *name, *value;
    for (Py_ssize_t position = 0; PyDict_Next(dict.ptr(), &position, &name, &value);) {
      const auto held = py::reinterpret_borrow<py::object>(value);
      if (may_ignore && PySet_Contains(ignored_.ptr(), name) == 1) continue;
      Add(PyObject_Hash(name));
      Visit(held, depth + 1);
    }
  }

  void VisitLink(py::handle link, int depth) {
    if (!AddIdentity(link.ptr())) return;
    links_.append(link);
    VisitItems(Steal(PyObject_GenericGetDict(link.ptr(), nullptr)), depth, PySet_GET_SIZE(ignored_.ptr()) > 0);
    Add(-1);
  }

  void VisitArray(py::handle owner, py::handle raw, bool requires_grad) {
    if (!AddIdentity(owner.ptr())) return;
    Add(Py_TYPE(raw.ptr()));
    if (raw.is_none()) return;
    if (IsNumpyArray(raw) && !DtypeOfNumpyArray(raw)) {
      Add(raw.ptr());
      return others_.append(raw);
    }
    arrays_.append(owner);
    const Array array = IsArray(raw) ? Unwrap(raw) : ImportArray(raw);
    Add(array.ndim() | static_cast<int>(array.dtype()) << 8 | requires_grad << 16 | array.is_aligned() << 17 |
        array.storage()->writable << 18);
    Add(&array.device());
    for (int i = 0; i < array.ndim(); ++i) Add(array.dim(i)), Add(array.strides()[i]);
    for (GraphId graph : array.body()->vertex ? array.body()->vertex->graphs : GraphSet())
      Add(~static_cast<int64_t>(graph));
    if (array.size() > 0) AddIdentity(array.data());
  }

  Class link_;
  py::handle ignored_;
  std::vector<int64_t> key_;
  std::pmr::monotonic_buffer_resource memory_{8192};
  std::pmr::unordered_map<const void*, int64_t> seen_{128, &memory_};
  py::list arrays_, links_, others_;
};

}  // namespace

void BindState(py::module_& m) {
  m.def("survey", [](py::handle roots, const py::type& link_type, const py::set& ignored) {
    return StateWalker(link_type, ignored).Run(roots);
  });
}

}  // namespace chainerx

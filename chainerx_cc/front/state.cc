#include "front/state.h"

#include <bit>
#include <memory_resource>

#include "bindings/bindings.h"
#include "front/cached_import.h"
#include "front/framework.h"
#include "kernels/pairs.h"

// Walks the state before every replay. Python says how to treat each type, function and module; this only obeys.

namespace chainerx {
namespace {

constexpr int64_t kMostItems = 1 << 20;
constexpr int kDeepest = 256;

// The same as in _scope.py.
enum Treatment { kIgnored, kByIdentity, kByHash, kOpaque, kWhole, kMentioned, kLink, kItems, kSet, kVariable, kArray };

struct TooMuch {};

// 128 bits of a sequence of words.
class Digest {
 public:
  void Add(uint64_t word) {
    lanes_[0] = Fold(lanes_[0] ^ word, 0x9e3779b97f4a7c15) + 0x2545f4914f6cdd1d;
    lanes_[1] = Fold(lanes_[1] + word, 0xd6e8feb86659fd93) ^ 0xa0761d6478bd642f;
  }
  py::bytes Bytes() const { return {reinterpret_cast<const char*>(lanes_), sizeof(lanes_)}; }

 private:
  static uint64_t Fold(uint64_t a, uint64_t b) {
    const auto product = static_cast<unsigned __int128>(a) * b;
    return static_cast<uint64_t>(product) ^ static_cast<uint64_t>(product >> 64);
  }

  uint64_t lanes_[2] = {0x243f6a8885a308d3, 0x13198a2e03707344};
};

// Numbers addresses in the order of their first appearance.
class Numbering {
 public:
  explicit Numbering(std::pmr::memory_resource* memory) : table_(256, memory) {}

  std::pair<int64_t, bool> Add(const void* address) {
    if (2 * count_ >= std::ssize(table_)) {
      const auto old = std::exchange(table_, std::pmr::vector<Entry>(4 * table_.size(), table_.get_allocator()));
      for (const Entry& entry : old) {
        if (entry.address != nullptr) Find(entry.address) = entry;
      }
    }
    Entry& entry = Find(address);
    const bool is_new = entry.address == nullptr;
    if (is_new) entry = {address, count_++};
    return {entry.number, is_new};
  }

 private:
  struct Entry {
    const void* address;
    int64_t number;
  };

  Entry& Find(const void* address) {
    for (uint64_t i = reinterpret_cast<uintptr_t>(address) * 0x9e3779b97f4a7c15 >> 32;; ++i) {
      Entry& entry = table_[i & (table_.size() - 1)];
      if (entry.address == address || entry.address == nullptr) return entry;
    }
  }

  std::pmr::vector<Entry> table_;
  int64_t count_ = 0;
};

// The names of a Scope, and what makes its next walk quicker.
struct Describer {
  py::set mentioned, ignored;
  py::dict inputs;  // For an outline, the indices of the floats that are inputs.
  std::vector<CachedImport> parameters{};
};

class Walker {
 public:
  // `rules` gives (treatment, attributes, attributes of the class) for a type, a module or the address of code.
  // The cache is taken for the length of the walk, since another thread may start one meanwhile.
  Walker(Describer& scope, py::handle rules)
      : rules_(rules), mentioned_(scope.mentioned), parameters_(std::move(scope.parameters)), scope_(scope) {
    for (py::handle name : scope.ignored) ignored_.push_back(HashOf(name));
    state_->arrays.reserve(32), state_->values.reserve(32), state_->objects.reserve(64);
  }
  ~Walker() { scope_.parameters.swap(parameters_); }

  std::unique_ptr<State> Run(py::handle roots) {
    const py::dict& inputs = scope_.inputs;
    Add(IsRecording(DefaultContext(), kDefaultGraph));
    Add(&DefaultDevice());
    Add(static_cast<int64_t>(PairArithmetic()));
    try {
      Visit(roots, {});
    } catch (const TooMuch&) {
      state_->key = state_->outline = py::none();
      return std::move(state_);
    }
    AddOverlaps();
    parameters_.resize(parameter_count_);
    state_->outline = digest_.Bytes();
    if (!inputs.empty() && inputs.contains(state_->outline)) {
      for (py::handle index : inputs[state_->outline]) floats_.at(index.cast<size_t>()) = -1;
      Add(py::len(inputs[state_->outline]));
    }
    for (int64_t bits : floats_) Add(bits);
    state_->key = digest_.Bytes();
    return std::move(state_);
  }

 private:
  struct Where {
    Where Deeper() const { return {depth + 1, is_key, is_unmentioned}; }

    int depth = 0;
    bool is_key = false;          // Of a dictionary or a set, where a float cannot be an input.
    bool is_unmentioned = false;  // Under an attribute that no code names, where plain objects count by identity.
  };

  void Add(int64_t value) { digest_.Add(value); }
  void Add(const void* address) { Add(reinterpret_cast<intptr_t>(address)); }
  void AddAddress(py::handle value) {
    Add(value.ptr());
    state_->held.push_back(Borrow(value.ptr()));
  }
  static int64_t HashOf(py::handle value) {
    const bool is_text = PyUnicode_CheckExact(value.ptr());
    const Py_hash_t known = is_text ? reinterpret_cast<PyASCIIObject*>(value.ptr())->hash : -1;
    return known != -1 ? known : py::hash(value);
  }
  void AddHash(py::handle value) { Add(HashOf(value)); }

  // Adds the number of the first visit to an object, so that the key tells what is shared. True if this is the first.
  bool Enter(py::handle value, State::Objects& list) {
    const auto [number, is_new] = seen_.Add(value.ptr());
    Add(number);
    if (is_new) list.push_back(Borrow(value.ptr()));
    return is_new;
  }

  static py::object Borrow(PyObject* object) { return py::reinterpret_borrow<py::object>(object); }
  static bool Has(py::handle set, PyObject* name) { return PySet_Contains(set.ptr(), name) == 1; }

  py::tuple RuleFor(py::handle subject) const {
    PyObject* known = PyDict_GetItem(rules_.ptr(), subject.ptr());
    const py::tuple rule = known != nullptr ? Borrow(known) : rules_[subject];
    if (rule.size() != 3 || !PyTuple_Check(PyTuple_GET_ITEM(rule.ptr(), 1)) ||
        !PyTuple_Check(PyTuple_GET_ITEM(rule.ptr(), 2))) {
      throw py::type_error("a rule is a treatment and two tuples of names");
    }
    return rule;
  }
  static long TreatmentOf(const py::tuple& rule) { return PyLong_AsLong(PyTuple_GET_ITEM(rule.ptr(), 0)); }
  static std::span<PyObject*> NamesOf(const py::tuple& rule, int which) {
    PyObject* names = PyTuple_GET_ITEM(rule.ptr(), which);
    return {PySequence_Fast_ITEMS(names), static_cast<size_t>(PyTuple_GET_SIZE(names))};
  }

  // Null stands for a missing value.
  void Visit(py::handle value, Where where) {
    PyObject* object = value.ptr();
    if (++items_ > kMostItems || where.depth > kDeepest) throw TooMuch{};
    if (object == nullptr || object == Py_None || PyBool_Check(object)) return Add(object);
    if (PyUnicode_CheckExact(object)) return AddHash(value);
    Add(Py_TYPE(object));
    if (PyLong_CheckExact(object)) {
      int overflow;
      Add(PyLong_AsLongLongAndOverflow(object, &overflow));
      return overflow != 0 ? AddHash(Steal(PyNumber_ToBase(object, 16))) : void();
    }
    if (PyFloat_CheckExact(object)) return VisitFloat(value, PyFloat_AS_DOUBLE(object), where);
    if (IsArray(value)) return VisitArray(value, value, where);
    if (PyTuple_CheckExact(object)) return VisitItems(value, false, where.Deeper());
    if (const bool is_set = PyAnySet_CheckExact(object);
        is_set || PyList_CheckExact(object) || PyDict_CheckExact(object))
      return Enter(value, state_->objects) ? VisitItems(value, is_set, where.Deeper()) : void();
    if (PyFunction_Check(object)) return VisitFunction(value, {where.depth + 1});
    if (PyType_Check(object)) return VisitClass(value, RuleFor(value), {where.depth + 1});
    if (PyModule_CheckExact(object)) return VisitModule(value, {where.depth + 1});
    VisitInstance(value, where.Deeper());
  }

  void VisitFloat(py::handle value, double number, Where where) {
    if (where.is_key) return Add(std::bit_cast<int64_t>(number));
    floats_.push_back(std::bit_cast<int64_t>(number));
    state_->floats.push_back(Borrow(value.ptr()));
  }

  void VisitItems(py::handle container, bool is_set, Where where) {
    PyObject* object = container.ptr();
    const Where as_key{where.depth, true, where.is_unmentioned};
    if (PyDict_CheckExact(object) || (PyDict_Check(object) && !PyODict_Check(object))) {
      PyObject *key, *value;
      for (Py_ssize_t position = 0; PyDict_Next(object, &position, &key, &value);) {
        const py::object held_key = Borrow(key), held_value = Borrow(value);
        Visit(held_key, as_key);
        Visit(held_value, where);
      }
    } else if (PyList_Check(object) || PyTuple_Check(object)) {
      for (Py_ssize_t i = 0; i < PySequence_Fast_GET_SIZE(object); ++i)
        Visit(Borrow(PySequence_Fast_GET_ITEM(object, i)), where);
    } else if (PyDict_Check(object)) {
      for (py::handle key : container) Visit(key, as_key), Visit(py::object(container[key]), where);
    } else if (PyAnySet_CheckExact(object)) {
      // Every link has some, and an iterator for each would be much of the walk.
      const auto* set = reinterpret_cast<PySetObject*>(object);
      for (Py_ssize_t i = 0; set->used > 0 && i <= set->mask; ++i) {
        if (set->table[i].key != nullptr && set->table[i].hash != -1) Visit(Borrow(set->table[i].key), as_key);
      }
    } else {
      for (py::handle item : container) Visit(item, is_set ? as_key : where);
    }
    Add(-1);
  }

  void VisitAttributes(py::handle owner, long treatment, Where where) {
    PyTypeObject* type = Py_TYPE(owner.ptr());
    if (type->tp_dictoffset == 0 && !PyType_HasFeature(type, Py_TPFLAGS_MANAGED_DICT)) return;
    const py::object attributes = Steal(PyObject_GenericGetDict(owner.ptr(), nullptr));
    VisitNamed(attributes, treatment, where);
  }

  void VisitNamed(py::handle attributes, long treatment, Where where) {
    PyObject *name, *value;
    for (Py_ssize_t position = 0; PyDict_Next(attributes.ptr(), &position, &name, &value);) {
      const py::object held_name = Borrow(name), held_value = Borrow(value);
      const int64_t hash = HashOf(name);
      if (ignored_.contains(hash)) continue;
      const bool is_atom = value == Py_None || PyLong_Check(value) || PyUnicode_Check(value);
      const bool is_mentioned = treatment == kWhole || (treatment == kLink && is_atom) || Has(mentioned_, name);
      if (treatment == kMentioned && !is_mentioned) continue;
      Add(hash);
      Visit(held_value, {where.depth, false, !is_mentioned});
    }
    Add(-1);
  }

  void VisitInstance(py::handle value, Where where) {
    PyObject* object = value.ptr();
    const py::handle type = py::type::handle_of(value);
    const py::tuple rule = RuleFor(type);
    const long treatment = TreatmentOf(rule);
    if (treatment == kIgnored) return;
    if (treatment == kVariable && framework().variable.Has(value)) return VisitArray(value, RawArrayOf(value), where);
    if (treatment == kArray) return VisitArray(value, value, where);
    if (treatment == kByHash) {
      const std::optional<Scalar> scalar = ToScalar(value);
      // Different numbers may share a hash, as -1 and -2 do.
      if (!scalar) return PyNumber_Check(object) || PyRange_Check(object) ? AddHash(py::repr(value)) : AddHash(value);
      return IsFloat(scalar->dtype()) ? VisitFloat(value, scalar->as_double(), where) : Add(scalar->as_int());
    }
    const bool is_container = PyList_Check(object) || PyTuple_Check(object) || PyDict_Check(object) ||
                              treatment == kSet || treatment == kItems;
    if (treatment == kByIdentity || (where.is_unmentioned && !is_container && !PyCallable_Check(object)))
      return AddAddress(value);
    if (treatment == kOpaque) return state_->opaque.push_back(Borrow(object)), AddAddress(value);
    if (!Enter(value, state_->objects)) return;
    if (is_container) VisitItems(value, treatment == kSet, where);
    VisitAttributes(value, treatment, where);
    for (PyObject* name : NamesOf(rule, 1)) Visit(py::getattr(value, name, py::handle()), {where.depth});
    if (!NamesOf(rule, 2).empty()) VisitClass(type, rule, {where.depth});
  }

  void VisitClass(py::handle type, const py::tuple& rule, Where where) {
    Add(type.ptr());
    if (NamesOf(rule, 2).empty() || !Enter(type, state_->objects)) return;
    for (PyObject* name : NamesOf(rule, 2))
      Visit(Borrow(_PyType_Lookup(reinterpret_cast<PyTypeObject*>(type.ptr()), name)), where);
  }

  void VisitGlobals(PyObject* globals, const py::tuple& rule, Where where) {
    for (PyObject* name : NamesOf(rule, 1)) Visit(Borrow(PyDict_GetItem(globals, name)), where);
  }

  void VisitModule(py::handle module, Where where) {
    const py::tuple rule = RuleFor(module);
    Add(module.ptr());
    if (!NamesOf(rule, 1).empty() && Enter(module, state_->objects))
      VisitGlobals(PyModule_GetDict(module.ptr()), rule, where);
  }

  // A function is its code and what that can see, so that a lambda made for each call is the same one.
  void VisitFunction(py::handle function, Where where) {
    PyObject *object = function.ptr(), *code = PyFunction_GET_CODE(object);
    // Code objects from different files may be equal, so their rules are found by address.
    const py::object address = Steal(PyLong_FromVoidPtr(code));
    PyObject* known = PyDict_GetItem(rules_.ptr(), address.ptr());
    if (known == nullptr) rules_.attr("learn_function")(function);
    const py::tuple rule = RuleFor(address);
    if (TreatmentOf(rule) == kByIdentity) return AddAddress(function);
    Add(code);
    if (!Enter(function, state_->objects)) return;
    VisitGlobals(PyFunction_GET_GLOBALS(object), rule, where);
    if (const py::object cells = Borrow(PyFunction_GET_CLOSURE(object))) {
      for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(cells.ptr()); ++i) {
        PyObject* cell = PyTuple_GET_ITEM(cells.ptr(), i);
        if (Enter(cell, state_->objects)) Visit(Borrow(PyCell_GET(cell)), where);
      }
    }
    if (TreatmentOf(rule) != kMentioned) return;
    Visit(Borrow(PyFunction_GET_DEFAULTS(object)), where);
    Visit(Borrow(PyFunction_GET_KW_DEFAULTS(object)), where);
    const py::object own = Borrow(reinterpret_cast<PyFunctionObject*>(object)->func_dict);
    own ? VisitNamed(own, kMentioned, where) : Add(-1);
  }

  void VisitArray(py::handle owner, py::handle raw, Where where) {
    Add(Py_TYPE(raw.ptr()));
    const bool is_plain = !raw.is_none() && (IsArray(raw) || !IsNumpyArray(raw) || DtypeOfNumpyArray(raw));
    if (!Enter(owner, is_plain ? state_->arrays : state_->objects)) return;
    const bool is_parameter = !owner.is(raw) && !py::type::handle_of(owner).is(framework().variable.type);
    if (is_plain && is_parameter) {
      if (parameter_count_ == parameters_.size()) parameters_.emplace_back();
      AddLayout(state_->values.emplace_back(parameters_[parameter_count_++](raw)));
    } else if (is_plain) {
      AddLayout(state_->values.emplace_back(AsArray(raw)));
    } else if (!raw.is_none()) {
      AddContents(raw, where);
    }
    if (owner.is(raw)) return;
    Add(framework().variable.requires_grad(owner).ptr());
    VisitAttributes(owner, kMentioned, where.Deeper());
  }

  void AddLayout(const Array& array) {
    Add(array.ndim() | static_cast<int>(array.dtype()) << 8 | array.is_aligned() << 16 |
        array.storage()->writable << 17);
    Add(&array.device());
    for (int i = 0; i < array.ndim(); ++i) Add(array.dim(i)), Add(array.strides()[i]);
    if (!array.body()->vertex) return;
    for (GraphId graph : array.body()->vertex->graphs) Add(~static_cast<int64_t>(graph));
  }

  // An array of a dtype that the core lacks can only be a constant of the program.
  void AddContents(py::handle raw, Where where) {
    if ((items_ += raw.attr("size").cast<int64_t>() / 8) > kMostItems) throw TooMuch{};
    const py::object dtype = raw.attr("dtype");
    AddHash(dtype);
    Visit(raw.attr("shape"), where);
    if (!dtype.attr("hasobject").cast<bool>()) return AddHash(raw.attr("tobytes")());
    for (py::handle item : raw.attr("flat")) Visit(item, {where.depth + 1, true, where.is_unmentioned});
  }

  // A recording tells arrays apart by address, so it holds only while those that overlap keep their distances.
  void AddOverlaps() {
    std::pmr::vector<std::tuple<const char*, int64_t, const char*>> extents(&memory_);
    extents.reserve(state_->values.size());
    for (int64_t i = 0; const Array& a : state_->values) {
      const auto [low, high] = a.is_contiguous() ? std::pair<int64_t, int64_t>(0, a.nbytes())
                                                 : ByteRange(a.shape(), a.strides(), a.item_size());
      if (++i; a.size() > 0) extents.emplace_back(a.data() + low, i, a.data() + high);
    }
    std::ranges::sort(extents);
    std::pmr::vector<std::tuple<int64_t, int64_t, int64_t>> overlaps(&memory_);
    for (size_t i = 0, first = 0; i < extents.size(); first = i) {
      const char* end = std::get<2>(extents[i++]);
      for (; i < extents.size() && std::get<0>(extents[i]) < end; ++i) {
        end = std::max(end, std::get<2>(extents[i]));
        overlaps.emplace_back(std::get<1>(extents[i]), std::get<1>(extents[first]),
                              std::get<0>(extents[i]) - std::get<0>(extents[first]));
      }
    }
    std::ranges::sort(overlaps);
    for (const auto& [array, other, distance] : overlaps) Add(array), Add(other), Add(distance);
  }

  py::handle rules_, mentioned_;
  SmallVector<int64_t, 8> ignored_;  // By their hashes.
  std::vector<CachedImport> parameters_;
  size_t parameter_count_ = 0;
  Describer& scope_;
  std::unique_ptr<State> state_ = std::make_unique<State>();
  Digest digest_;
  int64_t items_ = 0;
  char first_block_[8192];
  std::pmr::monotonic_buffer_resource memory_{first_block_, sizeof(first_block_)};
  Numbering seen_{&memory_};
  std::pmr::vector<int64_t> floats_{&memory_};
};

}  // namespace

py::object State::Objects::AsList() const {
  if (!list) list = py::cast(static_cast<const std::vector<py::object>&>(*this));
  return list;
}

void BindState(py::module_& m) {
  auto state = Sealed(py::class_<State>(m, "State"));
  state.def_readonly("key", &State::key).def_readonly("outline", &State::outline);
  const std::pair<const char*, State::Objects State::*> lists[] = {{"arrays", &State::arrays},
                                                                   {"objects", &State::objects},
                                                                   {"floats", &State::floats},
                                                                   {"held", &State::held},
                                                                   {"opaque", &State::opaque}};
  for (const auto& [name, member] : lists)
    state.def_property_readonly(name, [member = member](const State& self) { return (self.*member).AsList(); });

  Sealed(py::class_<Describer>(m, "Describer"))
      .def("describe",
           [](Describer& self, const py::dict& rules, py::handle roots) { return Walker(self, rules).Run(roots); });
  m.def("describer", [](const py::set& mentioned, const py::set& ignored, const py::dict& inputs) {
    return Describer{mentioned, ignored, inputs};
  });
}

}  // namespace chainerx

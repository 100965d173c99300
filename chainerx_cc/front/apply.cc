#include "bindings/transforms.h"
#include "front/framework.h"
#include "kernels/launch.h"
#include "ops/views.h"

// Calls the body of a built-in function for Variables: see chainer/builtin.py.

namespace chainerx {
namespace {

struct Settings {
  Settings() {
    static const py::handle backprop_key = Interned("enable_backprop"), debug_key = Interned("debug"),
                            hooks_key = Interned("hooks");
    const ThreadConfig config;
    backprop = config.IsSet(backprop_key);
    observed = config.IsSet(debug_key) ||
               PyObject_IsTrue(Steal(PyObject_GetAttr(framework().hook_state.ptr(), hooks_key.ptr())).ptr()) == 1;
  }

  bool backprop;
  bool observed;  // By hooks or by debug mode.
};

// Rebuilds nested lists and tuples with f(item) in place of each item.
py::object MapNested(py::handle value, FunctionRef<py::object(py::handle)> f, int depth = 0) {
  const bool is_list = PyList_Check(value.ptr());
  if (!is_list && !PyTuple_Check(value.ptr())) return f(value);
  if (depth > kMaxNdim) throw py::value_error("the lists are nested too deeply");
  const py::tuple items(py::reinterpret_borrow<py::object>(value));
  py::list mapped(items.size());
  for (size_t i = 0; i < items.size(); ++i) mapped[i] = py::none();
  for (size_t i = 0; i < items.size(); ++i) mapped[i] = MapNested(items[i], f, depth + 1);
  return is_list ? py::object(mapped) : py::tuple(mapped);
}

// Thrown on meeting a NumPy dtype that the core lacks.
struct ForeignDtype {};

// Inside a transform everything is in the core's graph. A NumPy or CuPy Variable gets a leaf there, which is noted with
// it, so that its gradient can be handed on: see chainer/_graph/lifting.py.
py::object Lift(py::handle variable, py::handle raw) {
  if (!variable || framework().variable.requires_grad(variable).ptr() != Py_True) return Wrap(ImportArray(raw));
  const auto lifted = py::reinterpret_borrow<py::dict>(Lifted());
  const py::int_ key(reinterpret_cast<uintptr_t>(variable.ptr()));
  if (lifted.contains(key)) {
    const py::tuple entry = lifted[key];
    if (raw.is(entry[1])) return entry[2];
    lifted[py::int_(reinterpret_cast<uintptr_t>(entry.ptr()))] = entry;  // The Variable has been given another array.
  }
  const Array leaf = ImportArray(raw);
  if (!IsFloat(leaf.dtype())) return Wrap(leaf);
  MakeLeaf(leaf, kDefaultGraph);
  lifted[key] = py::make_tuple(variable, raw, leaf);
  return Wrap(leaf);
}

class Application;
thread_local Application* current = nullptr;

class Application {
 public:
  // The node is None unless the caller has made one.
  Application(py::handle node_type, py::handle node) : node_type_(node_type), outer_(std::exchange(current, this)) {
    if (node.is_none()) {
      replaced_ = settings_.backprop && HasOwnBackward(reinterpret_cast<PyTypeObject*>(node_type.ptr()));
      settings_.observed |= replaced_;
      return;
    }
    node_ = py::reinterpret_borrow<py::object>(node);
    settings_.observed = true;
  }
  ~Application() { current = outer_; }

  py::object Run(py::handle body, const py::tuple& parameters, const py::tuple& args, py::handle kwargs) {
    for (py::handle arg : args) args_.push_back(py::reinterpret_borrow<py::object>(arg));
    if (PyDict_GET_SIZE(kwargs.ptr()) > 0) kwargs_ = Steal(PyDict_Copy(kwargs.ptr()));
    for (py::handle parameter : parameters) TakeParameter(parameter);

    const bool links = settings_.backprop && kind_ != Kind::kCore;
    if (!node_ && (links || settings_.observed)) node_ = NewNode();
    if (node_ && (kwargs_ || args.size() > parameters.size())) KeepOptions(parameters, args);
    if (settings_.observed) node_.attr("_before_forward_")(RawInputs());
    for (Input& input : inputs_) input.holders = Holders(input.array);
    py::object result = MapNested(CallBody(body), [&](py::handle item) { return ToVariable(item); });
    if (links) Link();
    if (!settings_.observed) return result;
    if (settings_.backprop && (kind_ == Kind::kCore ? !in_other_graphs_ && (replaced_ || !Lifted()) : replaced_))
      Expose();
    node_.attr("_after_forward_")(RawInputs(), outputs_);
    return result;
  }

  void Note(py::handle name, py::handle value) const {
    if (!node_) return;
    py::object shown = py::reinterpret_borrow<py::object>(value);
    if (IsArray(value)) shown = kind_ == Kind::kCore ? Wrap(Unwrap(value).View()) : ExportArray(Unwrap(value));
    // This passes by the node's __setattr__, which is written in Python.
    if (PyObject_GenericSetAttr(node_.ptr(), name.ptr(), shown.ptr()) != 0) throw py::error_already_set();
  }

 private:
  enum class Kind { kUnknown, kNumpy, kCupy, kCore };
  struct Input {
    py::object variable;  // Null if the caller gave a bare array.
    py::object raw;
    Array array;
    int64_t holders = 0;  // Before the body ran.
  };

  static int64_t Holders(const Array& array) { return array.body().use_count() + array.storage().use_count(); }

  // Whether the body's graph holds on to the input, so that its VariableNode can show the array at no cost in memory.
  bool IsRetained(const Input& input) const {
    return Holders(input.array) > input.holders &&
           std::ranges::none_of(results_, [&](const Array& y) { return y.storage() == input.array.storage(); });
  }

  // Leaves the arguments on the node, which shows them as attributes. The inputs are None there, so they can be freed.
  void KeepOptions(const py::tuple& parameters, const py::tuple& args) const {
    static const Member positional(framework().builtin.type, "_options_"),
        keywords(framework().builtin.type, "_keywords_");
    const py::tuple options(args.size());
    for (int i = 0; i < args_.size(); ++i) {
      const py::handle arg = PyTuple_GET_ITEM(args.ptr(), i);
      PyTuple_SET_ITEM(options.ptr(), i, (arg.is(args_[i]) ? arg : py::handle(Py_None)).inc_ref().ptr());
    }
    positional.Set(node_, options);
    if (!kwargs_) return;
    const py::object named = Steal(PyDict_Copy(kwargs_.ptr()));
    for (py::handle parameter : parameters) {
      if (const py::handle name = PyTuple_GET_ITEM(parameter.ptr(), 1); named.contains(name)) named[name] = py::none();
    }
    keywords.Set(node_, named);
  }

  // A parameter is (position, name); a var-positional one has no name.
  void TakeParameter(py::handle parameter) {
    const auto take = [&](py::handle value) { return MapNested(value, [&](py::handle item) { return Take(item); }); };
    const bool is_pair = PyTuple_Check(parameter.ptr()) && PyTuple_GET_SIZE(parameter.ptr()) == 2;
    const int position = is_pair ? PyLong_AsLong(PyTuple_GET_ITEM(parameter.ptr(), 0)) : -1;
    if (position < 0) throw py::type_error("a parameter is a position and a name");
    const py::handle name = PyTuple_GET_ITEM(parameter.ptr(), 1);
    for (int i = position; i < args_.size() && (i == position || name.is_none()); ++i) args_[i] = take(args_[i]);
    if (kwargs_ && kwargs_.contains(name)) kwargs_[name] = take(kwargs_[name]);
  }

  static Kind KindOf(py::handle raw) {
    if (IsArray(raw)) return Kind::kCore;
    if (IsNumpyArray(raw)) return Kind::kNumpy;
    return Class{framework().gpu_array_type}.Has(raw) ? Kind::kCupy : Kind::kUnknown;
  }

  // Gives the core array that the body sees for an input.
  py::object Take(py::handle item) {
    Input input{.variable = {}, .raw = py::reinterpret_borrow<py::object>(item), .array = {}};
    if (framework().variable.Has(item)) input.variable = std::exchange(input.raw, RawArrayOf(item));
    Kind kind = KindOf(input.raw);
    if (kind == Kind::kNumpy && !DtypeOfNumpyArray(input.raw)) throw ForeignDtype{};
    if ((kind == Kind::kNumpy || kind == Kind::kCupy) && Lifted()) {
      input.raw = Lift(std::exchange(input.variable, {}), input.raw);
      kind = Kind::kCore;
    }
    if (kind == Kind::kUnknown && !input.variable) return input.raw;
    if (kind == Kind::kUnknown) throw py::value_error(Text(Name(), ": an input Variable has no array yet"));
    if (kind_ != Kind::kUnknown && kind != kind_) {
      throw py::type_error(Text(Name(), ": incompatible array types are mixed, ",
                                Py_TYPE(inputs_[0].raw.ptr())->tp_name, " and ", Py_TYPE(input.raw.ptr())->tp_name,
                                "; send the inputs and the model to one device"));
    }
    kind_ = kind;

    input.array = kind == Kind::kCore ? Unwrap(input.raw) : ImportArray(input.raw);
    if (settings_.observed && settings_.backprop && kind == Kind::kCore && input.array.body()->vertex) {
      in_other_graphs_ |= input.array.body()->vertex->graphs.size() > 1 || !IsInGraph(input.array, kDefaultGraph);
      input.array = Identity(input.array);  // A vertex of its own, at which the function's backward can stop.
    }
    if (kind != Kind::kCore && input.variable && framework().variable.requires_grad(input.variable).ptr() == Py_True) {
      requires_grad_ = true;
      if (settings_.backprop && IsFloat(input.array.dtype())) MakeLeaf(input.array, kTape, inputs_.size());
    }
    inputs_.push_back(std::move(input));
    return Wrap(inputs_.back().array);
  }

  py::object CallBody(py::handle body) {
    std::optional<BackpropModeScope> mode;
    if (!settings_.backprop) {
      mode.emplace(BackpropMode{.enabled = false});
    } else if (kind_ != Kind::kCore) {
      mode.emplace(BackpropMode{.enabled = true, .first = kTape});
    }
    const py::object traced = ProgramTracer() ? py::object(node_type_.attr("_spec_").attr("traced")) : py::object();
    if (traced) body = traced;
    SmallVector<PyObject*, 8> args;
    for (const py::object& arg : args_) args.push_back(arg.ptr());
    if (PyObject* result = PyObject_VectorcallDict(body.ptr(), args.data(), args.size(), kwargs_.ptr()))
      return Steal(result);
    py::error_already_set error;
    if (const py::handle batcher = RefusingBatcher(error))
      return batcher.attr("loop_function")(Name(), body, args_, kwargs_ ? kwargs_ : py::dict());
    framework().explain_error(node_type_, error.value(), RawInputs());
    throw error;
  }

  // Gives the Variable that the caller gets for an output.
  py::object ToVariable(py::handle item) {
    if (!IsArray(item)) return py::reinterpret_borrow<py::object>(item);
    const Array& array = Unwrap(item);
    const Input* same =
        std::ranges::find_if(inputs_, [&](const Input& input) { return input.array.body() == array.body(); });
    if (kind_ == Kind::kCore) {
      // An input that is handed back must not share its stored gradient with the output.
      const Array output = same == inputs_.end() ? array : settings_.backprop ? Identity(array) : array.View();
      outputs_.push_back(NewVariable(Wrap(output), IsInGraph(output, kDefaultGraph)));
    } else {
      outputs_.push_back(NewVariable(same == inputs_.end() ? ExportArray(array) : same->raw, requires_grad_));
      results_.push_back(array);
    }
    return outputs_.back();
  }

  py::object NewNode() const {
    const auto& slots = framework().builtin;
    py::object node = Allocate(node_type_);
    for (const Member* slot : {&slots.inputs, &slots.outputs, &slots.pullback}) slot->Set(node, Py_None);
    slots.rank.Set(node, py::int_(0));
    slots.direct.Set(node, Py_True);
    return node;
  }

  static py::object NewVariableNode(py::handle variable, const Array& array, py::handle creator, int64_t rank) {
    const Framework& f = framework();
    py::object node = Allocate(f.node.type);
    f.node.variable.Set(node, variable ? Steal(PyWeakref_NewRef(variable.ptr(), nullptr)) : py::none());
    f.node.requires_grad.Set(node, variable ? f.variable.requires_grad(variable) : py::bool_(false));
    f.node.creator.Set(node, creator);
    f.node.rank.Set(node, py::int_(rank));
    f.node.shape.Set(node, FromInts(array.shape()));
    f.node.dtype.Set(node, FromDtype(array.dtype()));
    f.node.data.Set(node, Py_None);
    f.node.name.Set(node, Py_None);
    if (variable) f.variable.node.Set(variable, node);
    return node;
  }

  // Puts the node between its inputs and outputs in the Python graph.
  void Link() const {
    const Framework& f = framework();
    const py::tuple inputs(inputs_.size()), outputs(outputs_.size());
    Pullback::Vertices vertices;
    int64_t rank = 0;
    for (int i = 0; i < inputs_.size(); ++i) {
      const Input& input = inputs_[i];
      py::object node = input.variable ? f.variable.node(input.variable) : py::none();
      if (!f.node.Has(node)) {
        static const py::handle name = Interned("_name_");
        node = NewVariableNode(input.variable, input.array, Py_None, 0);
        if (input.variable) f.node.name.Set(node, py::getattr(input.variable, name));
      }
      if (IsRetained(input)) f.node.data.Set(node, input.raw);
      rank = std::max<int64_t>(rank, f.node.rank(node).cast<int64_t>());
      PyTuple_SET_ITEM(inputs.ptr(), i, node.release().ptr());
      vertices.push_back(input.array.body()->vertex);
    }
    for (int i = 0; i < outputs_.size(); ++i) {
      const py::object node = NewVariableNode(outputs_[i], results_[i], node_, rank + 1);
      PyTuple_SET_ITEM(outputs.ptr(), i, Steal(PyWeakref_NewRef(node.ptr(), nullptr)).release().ptr());
    }
    f.builtin.inputs.Set(node_, inputs);
    f.builtin.outputs.Set(node_, outputs);
    f.builtin.rank.Set(node_, py::int_(rank));
    f.builtin.pullback.Set(node_, Encapsulate(Pullback(std::move(vertices), results_)));
  }

  // Has the backward pass call the node's `backward`, with all that it might ask for.
  void Expose() const {
    py::list given, seen;
    for (const Input& input : inputs_) {
      given.append(input.variable ? input.variable : input.raw);
      seen.append(Wrap(input.array));
    }
    node_.attr("_expose_")(given, seen, outputs_);
  }

  py::tuple RawInputs() const {
    py::list arrays;
    for (const Input& input : inputs_) arrays.append(input.raw);
    return arrays;
  }

  std::string Name() const { return py::str(node_type_.attr("_spec_").attr("name")); }

  py::handle node_type_;
  Application* outer_;
  Settings settings_;
  py::object node_, kwargs_;
  SmallVector<py::object, 8> args_;
  SmallVector<Input, 4> inputs_;
  SmallVector<py::object, 2> outputs_;
  Arrays results_;
  Kind kind_ = Kind::kUnknown;
  bool requires_grad_ = false, replaced_ = false, in_other_graphs_ = false;
};

// apply(node_type, body, parameters, args, kwargs, node)
PyObject* Apply(PyObject*, PyObject* const* a, Py_ssize_t count) {
  return Guarded([&]() -> py::object {
    const Class& builtin = framework().builtin;
    if (count != 6 || !PyType_Check(a[0]) ||
        !PyType_IsSubtype(reinterpret_cast<PyTypeObject*>(a[0]), reinterpret_cast<PyTypeObject*>(builtin.type.ptr())) ||
        !PyTuple_Check(a[2]) || !PyTuple_Check(a[3]) || !PyDict_Check(a[4]) ||
        (a[5] != Py_None && !builtin.Has(a[5]))) {
      throw py::type_error("apply takes a node type, a body, its parameters, args, kwargs, and a node or None");
    }
    const auto args = py::reinterpret_borrow<py::tuple>(a[3]);
    try {
      return Application(a[0], a[5]).Run(a[1], py::reinterpret_borrow<py::tuple>(a[2]), args, a[4]);
    } catch (const ForeignDtype&) {
      return framework().apply_foreign(py::handle(a[0]), args, py::handle(a[4]));
    }
  });
}

PyObject* Note(PyObject*, PyObject* const* args, Py_ssize_t count, PyObject* names) {
  return Guarded([&] {
    for (Py_ssize_t i = 0; current != nullptr && names != nullptr && i < PyTuple_GET_SIZE(names); ++i) {
      current->Note(PyTuple_GET_ITEM(names, i), args[count + i]);
    }
    return py::none();
  });
}

PyMethodDef functions[] = {{"apply", (PyCFunction)(void*)Apply, METH_FASTCALL, nullptr},
                           {"note", (PyCFunction)(void*)Note, METH_FASTCALL | METH_KEYWORDS,
                            "Sets attributes on the node of the running built-in function."},
                           {}};

}  // namespace

bool HasOwnBackward(PyTypeObject* node_type) {
  static const py::handle name = Interned("backward"), usual = Interned("_usual_backward_");
  return _PyType_Lookup(node_type, name.ptr()) != _PyType_Lookup(node_type, usual.ptr());
}

void BindApply(py::module_& m) {
  if (PyModule_AddFunctions(m.ptr(), functions) != 0) throw py::error_already_set();
  m.def("lift", [](py::handle item) {
    if (!Lifted()) throw ChainerxError("arrays are lifted only inside a transform");
    const bool is_variable = framework().variable.Has(item);
    const py::object raw = is_variable ? RawArrayOf(item) : py::reinterpret_borrow<py::object>(item);
    return IsArray(raw) ? raw : Lift(is_variable ? item : py::handle(), raw);
  });
}

}  // namespace chainerx

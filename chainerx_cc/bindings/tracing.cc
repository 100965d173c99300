#include <cstring>

#include "bindings/bindings.h"
#include "bindings/transforms.h"

// Shows operations to Python, and runs them for it: see chainerx/_tracing.py.

namespace chainerx {
namespace {

py::object FromKey(const Key& key) {
  py::list items;
  for (const Index& index : key) {
    const bool back = index.step < 0;
    const auto unless = [](int64_t value, bool usual) { return usual ? std::nullopt : std::optional(value); };
    if (index.kind == Index::kSlice) {
      items.append(py::slice(unless(index.start, index.start == (back ? INT64_MAX : 0)),
                             unless(index.stop, index.stop == (back ? INT64_MIN : INT64_MAX)),
                             unless(index.step, index.step == 1)));
    } else {
      items.append(index.kind == Index::kInteger   ? py::object(py::int_(index.start))
                   : index.kind == Index::kNewAxis ? py::object(py::none())
                                                   : py::ellipsis());
    }
  }
  return py::tuple(items);
}

Argument ToArgument(py::handle value) {
  if (value.is_none()) return {};
  if (IsArray(value)) return Unwrap(value);
  if (const std::optional<Scalar> scalar = ToScalar(value)) return *scalar;
  if (py::isinstance<py::str>(value)) return value.cast<std::string>();
  if (py::isinstance<Window>(value)) return value.cast<Window>();
  if (py::isinstance<Device>(value)) return value.cast<Device*>();
  if (!PySequence_Check(value.ptr())) return ToDtype(value);
  if (py::detail::make_caster<Arrays> arrays; py::len(value) > 0 && arrays.load(value, false)) return Arrays(arrays);
  if (std::optional<Ints> ints = ToInts(value)) return *std::move(ints);
  if (std::optional<Key> key = ToKey(value)) return *std::move(key);
  throw py::type_error(Text("no operation takes ", std::string(py::repr(value))));
}

// Each parameter's name, and whether it may be absent.
std::vector<std::pair<std::string, bool>> ParametersOf(const OpDef& op) {
  std::vector<std::pair<std::string, bool>> parameters;
  for (const char* c = op.parameters; *c != 0; ++c) {
    const size_t length = std::strcspn(c, "(,) ?");
    if (length == 0) continue;
    parameters.emplace_back(std::string(c, length), c[length] == '?');
    c += length - 1;
  }
  return parameters;
}

Arrays Run(const OpDef& op, const py::args& values) {
  std::vector<Argument> arguments;
  for (py::handle value : values) {
    const size_t i = arguments.size();
    if (value.is_none() && (i >= ParametersOf(op).size() || !ParametersOf(op)[i].second)) internal::RefuseArguments(op);
    arguments.push_back(ToArgument(value));
  }
  return op.run(op, arguments);
}

// It passes launches on, so that a static graph can be recorded around a trace.
class PythonTracer : public Tracer {
 public:
  explicit PythonTracer(py::handle listener) : listener(listener), outer_(SetObserver(this)) { is_tracer = true; }
  ~PythonTracer() override { SetObserver(outer_); }

  void OnEnter(const OpDef& op, List<Argument> arguments) override {
    py::list values;
    for (const Argument& argument : arguments) values.append(ToPython(argument));
    listener.attr("enter")(py::cast(&op, py::return_value_policy::reference), values);
  }
  void OnExit(const List<Array>* results) override {
    if (results != nullptr) return void(listener.attr("exit")(Arrays(results->begin(), results->end())));
    // Another exception is on its way, so this must not throw.
    if (!py::reinterpret_steal<py::object>(PyObject_CallMethod(listener.ptr(), "exit", "O", Py_None))) PyErr_Clear();
  }
  void OnLaunch(const Kernel& kernel, const KernelCall& call) override {
    listener.attr("launch")(kernel.name, Arrays(call.in.begin(), call.in.end()),
                            Arrays(call.out.begin(), call.out.end()));
    if (outer_ != nullptr) outer_->OnLaunch(kernel, call);
  }
  void OnHostAccess(const Array& array) override {
    listener.attr("read")(array);
    if (outer_ != nullptr) outer_->OnHostAccess(array);
  }

  py::handle listener;

 private:
  Observer* outer_;
};

}  // namespace

py::object ToPython(const Argument& argument) {
  return std::visit(
      []<class T>(const T& value) {
        if constexpr (std::is_same_v<T, Key>) {
          return FromKey(value);
        } else {
          return py::cast(value,
                          std::is_pointer_v<T> ? py::return_value_policy::reference : py::return_value_policy::copy);
        }
      },
      argument);
}

void NoteCustomGradient(py::handle name) {
  if (Observer* tracer = ProgramTracer()) static_cast<PythonTracer*>(tracer)->listener.attr("custom_gradient")(name);
}

void BindTracing(py::module_& m) {
  Sealed(py::class_<OpDef>(m, "Op", "An operation of the core. Calling it with all its arguments gives its results."))
      .def_readonly("name", &OpDef::name)
      .def_property_readonly("parameters",
                             [](const OpDef& op) {
                               py::list names;
                               for (const auto& parameter : ParametersOf(op)) names.append(parameter.first);
                               return py::tuple(names);
                             })
      .def_property_readonly(
          "tags",
          [](const OpDef& op) {
            py::set tags;
            unsigned bit = 1;
            for (const char* tag : {"elementwise", "linear", "view", "reduction", "product", "writes"}) {
              if (op.tags & std::exchange(bit, bit << 1)) tags.add(tag);
            }
            return py::frozenset(tags);
          })
      .def("__call__", Run);

  auto window =
      Sealed(py::class_<Window>(m, "Window", "How a kernel slides over an image, with an item for each axis."));
  for (const auto& [name, member] : {std::pair{"image", &Window::image},
                                     {"grid", &Window::grid},
                                     {"ksize", &Window::ksize},
                                     {"stride", &Window::stride},
                                     {"pad", &Window::pad},
                                     {"dilate", &Window::dilate}}) {
    window.def_readonly(name, member);
  }
  window.def("__repr__", [](const Window& w) {
    return Text("Window(ksize=", w.ksize, ", stride=", w.stride, ", pad=", w.pad, ", dilate=", w.dilate, ")");
  });

  m.def("listen", [](py::handle listener, const py::function& function) {
    const PythonTracer tracer(listener);
    return function();
  });
  // Whether something follows the operations, so that they must run as they are written.
  m.def("is_tracing", [] { return IsTracing() || Lifted(); });
  m.def("is_listening", [] { return ProgramTracer() != nullptr; });
  m.def("label_of", [](const Array& a) { return a.body()->label; });
  m.def("relabel", Relabel);
  BindTransforms(m);
}

}  // namespace chainerx

#include "autograd/graph.h"
#include "base/parallel.h"
#include "base/processors.h"
#include "bindings/bindings.h"
#include "kernels/gemm.h"
#include "kernels/isa.h"
#include "kernels/pairs.h"

namespace chainerx {
namespace {

template <class T>
using Immortal = py::class_<T, std::unique_ptr<T, py::nodelete>>;

constexpr auto kReference = py::return_value_policy::reference;

void BindBFloat16(py::module_& m) {
  warn_of_instruction = [](const char* message) {
    const py::gil_scoped_acquire lock;
    if (PyErr_WarnEx(PyExc_RuntimeWarning, message, 1) != 0) throw py::error_already_set();
  };
  m.def("get_bfloat16_mode", BFloat16Mode, "How products in bfloat16 are made: 'native', 'emulated' or 'off'.");
  m.def("set_bfloat16_mode", SetBFloat16Mode, "name"_a,
        "Has products in bfloat16 use AVX512-BF16 ('native') or its slow twin ('emulated'), or stay float32 ('off').");
}

}  // namespace

void BindDevices(py::module_& m) {
  Immortal<Context> context(m, "Context", "A set of devices, with graphs of their own.");
  auto backend = Sealed(Immortal<Backend>(m, "Backend", "A kind of device."));
  auto device = Sealed(Immortal<Device>(m, "Device", "A place where arrays are kept and computed on."));
  auto id = Sealed(py::class_<BackpropId>(m, "BackpropId", "Names one of several graphs."));

  context.def(py::init([] { return &Context::New(); }))
      .def("get_backend", &Context::GetBackend, kReference, "The backend of that name.")
      .def("get_device", &Context::GetDevice, kReference, "The device of that name, or of that backend and index.")
      .def(
          "get_device",
          [](Context& self, const std::string& name, int index) -> Device& {
            return self.GetBackend(name).GetDevice(index);
          },
          kReference)
      .def("make_backprop_id", MakeBackpropId, "backprop_name"_a, "Opens a graph.")
      .def("release_backprop_id", ReleaseBackpropId, "backprop_id"_a, "Closes a graph; its id expires.")
      .def("_check_valid_backprop_id", CheckBackpropId, "backprop_id"_a);

  backend
      .def(
          "get_device", [](Backend& self, int index) -> Device& { return self.GetDevice(index); }, kReference,
          "The device of that index.")
      .def(
          "get_device_count", [](const Backend& self) { return self.DeviceCount(); }, "How many devices there are.")
      .def_property_readonly(
          "name", [](const Backend& self) { return self.name(); }, "Such as native or cuda.")
      .def_property_readonly(
          "context", [](const Backend& self) { return &self.context(); }, kReference,
          "The context that it belongs to.");

  device
      .def(
          "synchronize", [](Device& self) { self.backend().Synchronize(self); },
          "Waits for the work that is queued on the device.")
      .def("__repr__", [](const Device& self) { return self.name(); })
      .def_property_readonly(
          "name", [](const Device& self) { return self.name(); }, "Such as native:0.")
      .def_property_readonly(
          "index", [](const Device& self) { return self.index(); }, "Its number among the backend's devices.")
      .def_property_readonly(
          "backend", [](const Device& self) { return &self.backend(); }, kReference, "The backend that it belongs to.")
      .def_property_readonly(
          "context", [](const Device& self) { return &self.context(); }, kReference, "The context that it belongs to.");

  id.def(
        "__eq__", [](const BackpropId& a, const BackpropId& b) { return a == b; }, py::is_operator())
      .def("__hash__", [](const BackpropId& self) { return self.graph; })
      .def("__repr__", [](const BackpropId& self) { return GraphName(self.graph); })
      .def_property_readonly(
          "name", [](const BackpropId& self) { return GraphName(self.graph); }, "The name that the graph was given.")
      .def_property_readonly(
          "context", [](const BackpropId& self) { return self.context; }, kReference,
          "The context that it belongs to.");

  m.def("get_global_default_context", GlobalDefaultContext, kReference, "The context of threads that have set none.");
  m.def("set_global_default_context", SetGlobalDefaultContext, "Sets the context of threads that have set none.");
  m.def("get_default_context", DefaultContext, kReference, "This thread's context.");
  m.def("set_default_context", SetDefaultContext, "Sets this thread's context.");
  m.def("get_default_device", DefaultDevice, kReference, "Where this thread makes arrays unless told otherwise.");
  m.def(
      "set_default_device",
      [](py::handle device) { SetDefaultDevice(device.is_none() ? nullptr : &ToDeviceOrDefault(device)); },
      "Sets where this thread makes arrays.");
  m.def(
      "thread_defaults", [] { return std::pair(GetThreadDefaults().context, GetThreadDefaults().device); }, kReference);

  m.def("usable_cpus", UsableCpus, "root"_a = "", "How many processors the affinity mask and the CPU quota allow.");
  m.def("get_num_threads", ThreadCount, "How many threads a kernel may use.");
  m.def("set_num_threads", SetThreadCount, "count"_a, "Sets how many threads a kernel may use.");
  m.def("instruction_sets", SupportedIsas, "The kernel variants that this processor can run, best first.");
  m.def("get_instruction_set", ActiveIsa, "The kernel variant in use.");
  m.def("set_instruction_set", SetActiveIsa, "name"_a, "Chooses a kernel variant. No kernel may be running.");
  BindBFloat16(m);
  m.def("load_blas", LoadBlas, "path"_a);
}

}  // namespace chainerx

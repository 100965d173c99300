#include "bindings/bindings.h"
#include "kernels/launch.h"

// A backend whose memory and kernels belong to a Python object, its driver. Building needs no GPU toolkit.

namespace chainerx {
namespace {

void ReleaseOwner(Storage& storage) {
  if (!Py_IsInitialized()) return;
  const py::gil_scoped_acquire lock;
  Py_DECREF(static_cast<PyObject*>(storage.owner));
}

std::shared_ptr<Storage> StorageOf(py::object owner, uintptr_t address, int64_t bytes) {
  return std::make_shared<Storage>(reinterpret_cast<char*>(address), bytes, ReleaseOwner, owner.release().ptr());
}

py::handle OwnerOf(const Storage& storage) { return static_cast<PyObject*>(storage.owner); }
uintptr_t AddressOf(const Storage& storage) { return reinterpret_cast<uintptr_t>(storage.data); }

py::object ToPython(Scalar scalar) { return FromScalar(scalar); }

// A replay's storages own nothing and are pointed elsewhere after the launch, but a traceback may keep an argument.
py::object ToPython(const Array& a) {
  if (!a || a.storage()->release != nullptr) return Wrap(a);
  const Storage& lent = *a.storage();
  auto held = StorageOf(py::reinterpret_borrow<py::object>(OwnerOf(lent)), AddressOf(lent), lent.bytes);
  held->borrowed = true;
  return Wrap(Array(a.shape(), a.strides(), a.dtype(), a.device(), std::move(held), a.offset()));
}

template <class T>
py::tuple Tuple(List<T> items) {
  py::tuple tuple(items.size());
  for (int i = 0; i < items.size(); ++i) tuple[i] = ToPython(items[i]);
  return tuple;
}

class ForeignBackend : public Backend {
 public:
  ForeignBackend(Context& context, std::string name, py::object driver)
      : Backend(context, std::move(name)),
        device_count_(driver.attr("device_count").cast<int>()),
        driver_(driver.release()) {}

  int DeviceCount() const override { return device_count_; }

  std::shared_ptr<Storage> Allocate(Device& device, int64_t bytes) override {
    const py::gil_scoped_acquire lock;
    py::object memory = driver_.attr("allocate")(device.index(), bytes);
    const auto address = memory.attr("ptr").cast<uintptr_t>();
    return StorageOf(std::move(memory), address, bytes);
  }

  void CopyToHost(const Storage& from, int64_t offset, void* to, int64_t bytes) override {
    const py::gil_scoped_acquire lock;
    driver_.attr("download")(OwnerOf(from), AddressOf(from) + offset, py::memoryview::from_memory(to, bytes));
  }

  void CopyFromHost(const void* from, Storage& to, int64_t bytes) override {
    const py::gil_scoped_acquire lock;
    driver_.attr("upload")(OwnerOf(to), AddressOf(to), py::memoryview::from_memory(from, bytes));
  }

  void Synchronize(Device& device) override {
    const py::gil_scoped_acquire lock;
    driver_.attr("synchronize")(device.index());
  }

  bool Accepts(const Kernel& kernel, const KernelCall& call) const override {
    const py::gil_scoped_acquire lock;
    return driver_.attr("accepts")(kernel.name, Tuple(call.in), Tuple(call.out), Tuple(call.attrs)).cast<bool>();
  }

  void Run(const Kernel& kernel, const KernelCall& call) override {
    const py::gil_scoped_acquire lock;
    driver_.attr("run")(kernel.name, Tuple(call.in), Tuple(call.out), Tuple(call.attrs));
  }

 private:
  int device_count_;
  py::handle driver_;  // Never released, since a backend lives until the process ends.
};

std::unique_ptr<Backend> MakeBackend(Context& context, const std::string& name) {
  if (name != "cuda") return nullptr;
  const py::gil_scoped_acquire lock;
  return std::make_unique<ForeignBackend>(context, name, py::module_::import("chainerx.cuda").attr("load")());
}

// If the owner is a core array, the result is another view of its storage.
Array FromForeign(py::object owner, uintptr_t address, const Shape& shape, const Strides& strides, Dtype dtype,
                  Device& device) {
  if (device.is_native()) throw DeviceError("host memory is wrapped by from_numpy");
  if (shape.size() != strides.size()) throw DimensionError("shape ", shape, " does not go with strides ", strides);
  CheckShape(shape, ItemSize(dtype));
  std::shared_ptr<Storage> storage;
  if (IsArray(owner) && &Unwrap(owner).device() == &device) {
    storage = Unwrap(owner).storage();
  } else {
    const auto [low, high] = ByteRange(shape, strides, ItemSize(dtype));
    storage = StorageOf(std::move(owner), address + low, high - low);
    storage->borrowed = true;
  }
  const int64_t offset = address - AddressOf(*storage);
  return CheckedView(Array({}, {}, dtype, device, std::move(storage), 0), shape, strides, offset);
}

}  // namespace

void BindForeignBackend(py::module_& m) {
  SetBackendFactory(MakeBackend);
  m.def("from_foreign", FromForeign, "owner"_a, "address"_a, "shape"_a, "strides"_a, "dtype"_a, "device"_a);
  m.def("foreign_memory", [](const Array& a) {
    if (a.device().is_native() || a.size() == 0) throw DeviceError("the array has no memory of a driver's");
    return py::reinterpret_borrow<py::object>(OwnerOf(*a.storage()));
  });
  m.def("kernels", [] {
    py::dict kernels;
    for (const Kernel* kernel : AllKernels()) kernels[kernel->name] = kernel->accepts != nullptr;
    return kernels;
  });
}

}  // namespace chainerx

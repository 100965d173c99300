#include "array/device.h"

#include <atomic>
#include <charconv>
#include <cstring>
#include <mutex>
#include <vector>

#include "base/allocator.h"
#include "base/error.h"

namespace chainerx {
namespace {

constexpr int kNativeDeviceCount = 4;

std::mutex registry_mutex;
std::atomic<Context*> global_context = &Context::New();
thread_local ThreadDefaults defaults;

BackendFactory& Factory() {
  static auto* factory = new BackendFactory;
  return *factory;
}

}  // namespace

Device::Device(Backend& backend, int index)
    : backend_(backend),
      index_(index),
      name_(Text(backend.name(), ':', index)),
      is_native_(backend.name() == "native") {}

Device& Backend::GetDevice(int index) {
  if (const int count = DeviceCount(); index < 0 || index >= count) {
    throw IndexError("there is no device ", name_, ':', index, ": the backend has ", count);
  }
  std::lock_guard lock(registry_mutex);
  std::unique_ptr<Device>& device = devices_[index];
  if (!device) device = std::make_unique<Device>(*this, index);
  return *device;
}

int Backend::DeviceCount() const { return kNativeDeviceCount; }

std::shared_ptr<Storage> Backend::Allocate(Device&, int64_t bytes) {
  return std::make_shared<Storage>(static_cast<char*>(AllocateBlock(bytes)), bytes,
                                   [](Storage& storage) { FreeBlock(storage.data, storage.bytes); });
}

void Backend::CopyToHost(const Storage& from, int64_t offset, void* to, int64_t bytes) {
  std::memcpy(to, from.data + offset, bytes);
}

void Backend::CopyFromHost(const void* from, Storage& to, int64_t bytes) { std::memcpy(to.data, from, bytes); }

Context::Context() : host_(&(backends_["native"] = std::make_unique<Backend>(*this, "native"))->GetDevice(0)) {}

Context& Context::New() {
  static auto* all = new std::vector<Context*>;
  auto* context = new Context;
  std::lock_guard lock(registry_mutex);
  return *all->emplace_back(context);
}

Backend& Context::GetBackend(const std::string& name) {
  {
    std::lock_guard lock(registry_mutex);
    if (const auto found = backends_.find(name); found != backends_.end()) return *found->second;
  }
  // Not under the lock: the factory may run Python.
  std::unique_ptr<Backend> backend = Factory() ? Factory()(*this, name) : nullptr;
  if (!backend) throw BackendError("there is no backend named '", name, "'");
  std::lock_guard lock(registry_mutex);
  return *backends_.try_emplace(name, std::move(backend)).first->second;
}

Device& Context::GetDevice(const std::string& name) {
  const size_t colon = name.find(':');
  int index = 0;
  if (colon != std::string::npos) {
    const char* end = name.data() + name.size();
    const auto [stop, error] = std::from_chars(name.data() + colon + 1, end, index);
    if (error != std::errc() || stop != end) throw DeviceError("'", name, "' is not a device name such as 'native:0'");
  }
  return GetBackend(name.substr(0, colon)).GetDevice(index);
}

void SetBackendFactory(BackendFactory factory) { Factory() = std::move(factory); }

ThreadDefaults GetThreadDefaults() { return defaults; }

Context& GlobalDefaultContext() {
  Context* context = global_context;
  if (context == nullptr) throw ContextError("no default context is set");
  return *context;
}

void SetGlobalDefaultContext(Context* context) { global_context = context; }

Context& DefaultContext() { return defaults.context != nullptr ? *defaults.context : GlobalDefaultContext(); }

void SetDefaultContext(Context* context) {
  if (context != defaults.context) defaults = {context, nullptr};
}

Device& DefaultDevice() { return defaults.device != nullptr ? *defaults.device : DefaultContext().host(); }

void SetDefaultDevice(Device* device) {
  if (device != nullptr && &device->context() != &DefaultContext()) {
    throw ContextError("device ", device->name(), " belongs to another context than the default one");
  }
  defaults.device = device;
}

}  // namespace chainerx

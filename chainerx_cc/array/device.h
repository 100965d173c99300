#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>

#include "array/storage.h"

namespace chainerx {

class Backend;
class Context;
struct Kernel;
struct KernelCall;

// Contexts, backends and devices live until the process ends, so arrays point to them freely.
class Device {
 public:
  Device(Backend& backend, int index);

  Backend& backend() const { return backend_; }
  Context& context() const;
  int index() const { return index_; }
  const std::string& name() const { return name_; }
  bool is_native() const { return is_native_; }

 private:
  Backend& backend_;
  int index_;
  std::string name_;
  bool is_native_;
};

// A kind of device. The defaults are those of host memory and the compiled kernels.
class Backend {
 public:
  Backend(Context& context, std::string name) : context_(context), name_(std::move(name)) {}
  Backend(const Backend&) = delete;
  virtual ~Backend() = default;

  Context& context() const { return context_; }
  const std::string& name() const { return name_; }
  Device& GetDevice(int index);

  virtual int DeviceCount() const;
  virtual std::shared_ptr<Storage> Allocate(Device& device, int64_t bytes);
  virtual void CopyToHost(const Storage& from, int64_t offset, void* to, int64_t bytes);
  virtual void CopyFromHost(const void* from, Storage& to, int64_t bytes);
  virtual void Synchronize(Device&) {}
  // Native kernels are called directly; only other backends are asked these two.
  virtual bool Accepts(const Kernel&, const KernelCall&) const { return false; }
  virtual void Run(const Kernel&, const KernelCall&) {}

 private:
  Context& context_;
  std::string name_;
  std::map<int, std::unique_ptr<Device>> devices_;
};

// A set of devices with graphs of their own. Arrays of different contexts do not mix.
class Context {
 public:
  static Context& New();
  Context(const Context&) = delete;

  Backend& GetBackend(const std::string& name);
  Device& GetDevice(const std::string& name);  // "native" or "native:1"
  Device& host() const { return *host_; }      // native:0

 private:
  Context();

  std::map<std::string, std::unique_ptr<Backend>> backends_;
  Device* host_;
};

inline Context& Device::context() const { return backend_.context(); }

// Makes the backends other than "native"; returns null for a name that it does not know.
using BackendFactory = std::function<std::unique_ptr<Backend>(Context&, const std::string& name)>;
void SetBackendFactory(BackendFactory factory);

// What this thread has chosen; null means the global context, and the context's native:0.
struct ThreadDefaults {
  Context* context = nullptr;
  Device* device = nullptr;
};
ThreadDefaults GetThreadDefaults();

Context& GlobalDefaultContext();
void SetGlobalDefaultContext(Context* context);
Context& DefaultContext();
void SetDefaultContext(Context* context);
Device& DefaultDevice();
void SetDefaultDevice(Device* device);

}  // namespace chainerx

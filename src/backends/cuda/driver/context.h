#pragma once

#include <memory>

#include "backends/cuda/driver/api.h"

namespace edgewise::cuda {

/// Owns an Object, or memory. Its Context must outlive it.
using Owned = std::shared_ptr<void>;

inline Address address_of(const Owned& memory) { return reinterpret_cast<uintptr_t>(memory.get()); }

/// The first GPU that the driver shows. It uses the primary context, which an application's own
/// CUDA code shares. It throws DeviceFailure.
class Context {
 public:
  /// While it lives, this thread's calls go to the context. Most calls need one.
  class Current {
   public:
    explicit Current(const Context& context);
    Current(const Current&) = delete;
    Current& operator=(const Current&) = delete;
    ~Current();

   private:
    const Api& api_;
  };

  Context();
  Context(const Context&) = delete;
  Context& operator=(const Context&) = delete;
  ~Context();

  const Api& api() const { return api_; }
  const std::string& name() const { return name_; }
  /// Such as 87.
  int capability() const { return capability_; }
  /// The latest major version of CUDA that the driver serves.
  int driver_major() const { return driver_version_ / 1000; }
  /// Its capability, its size and its driver.
  std::string detail() const;
  /// Tells this GPU from others of its kind.
  const std::string& uuid() const { return uuid_; }

  Owned allocate(int64_t bytes) const;
  /// Memory of the host that the GPU can copy by itself.
  Owned allocate_pinned(int64_t bytes) const;
  /// Calls `make` with the address of an object and with `arguments`.
  template <typename Make, typename... Arguments>
  Owned create(std::string_view action, Make make, Status (*destroy)(Object),
               Arguments... arguments) const {
    Object object = nullptr;
    api_.check(make(&object, arguments...), action);
    return own(object, destroy);
  }

 private:
  template <typename Destroy>
  Owned own(Object object, Destroy destroy) const {
    // After a fault, a fork or the driver's own end, these calls fail and there is nothing to free.
    return Owned(object, [this, destroy](Object owned) {
      if (api_.cuCtxPushCurrent_v2(context_) != 0) return;
      destroy(owned);
      Object popped = nullptr;
      api_.cuCtxPopCurrent_v2(&popped);
    });
  }
  int attribute(int which) const;

  Api api_;
  int device_ = 0;
  int driver_version_ = 0;
  int capability_ = 0;
  std::string name_;
  std::string uuid_;
  Object context_ = nullptr;
};

}  // namespace edgewise::cuda

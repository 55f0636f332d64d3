// A GPU vendor's library, whose header we do not build with. Private to the probes.
#pragma once

#include <dlfcn.h>

#include <type_traits>

namespace startd::probes {

class VendorLibrary {
 public:
  static constexpr int kNoSuchFunction = -1;

  // It stays loaded.
  explicit VendorLibrary(const char* soname) : handle_(dlopen(soname, RTLD_LAZY | RTLD_LOCAL)) {}
  explicit operator bool() const { return handle_ != nullptr; }

  // The function's status: 0 is success. The arguments must have exactly the types that it takes.
  template <typename Returned = int, typename... Args>
  Returned call(const char* name, Args... args) const {
    void* function = handle_ != nullptr ? dlsym(handle_, name) : nullptr;
    if (function != nullptr) return reinterpret_cast<Returned (*)(Args...)>(function)(args...);
    if constexpr (std::is_pointer_v<Returned>) {
      return nullptr;
    } else {
      return kNoSuchFunction;
    }
  }

 private:
  void* handle_;
};

}  // namespace startd::probes

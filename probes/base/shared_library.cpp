#include "probes/base/shared_library.h"

#include <dlfcn.h>

namespace startd {

SharedLibrary::SharedLibrary(const char* soname)
    : soname_(soname), handle_(dlopen(soname, RTLD_NOW | RTLD_LOCAL)) {
  if (handle_ != nullptr) return;
  const Error lack = fail("cannot load {}: {}", soname, dlerror());
  // The tarball has copies. The host's come first, since they get its updates and follow its policy.
  handle_ =
      dlopen(fmt::format("$ORIGIN/../lib/startd-agent/spare/{}", soname).c_str(), RTLD_NOW | RTLD_LOCAL);
  if (handle_ == nullptr) loaded_ = lack;
}

void* SharedLibrary::address_of(const char* name) {
  void* address = loaded_ ? dlsym(handle_, name) : nullptr;
  if (loaded_ && address == nullptr) loaded_ = fail("{} is too old: it has no {}", soname_, name);
  return address;
}

}  // namespace startd

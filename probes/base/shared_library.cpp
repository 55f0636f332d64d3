#include "probes/base/shared_library.h"

#include <dlfcn.h>

namespace startd {

SharedLibrary::SharedLibrary(const char* soname)
    : soname_(soname), handle_(dlopen(soname, RTLD_NOW | RTLD_LOCAL)) {
  if (handle_ == nullptr) loaded_ = fail("cannot load {}: {}", soname, dlerror());
}

void* SharedLibrary::address_of(const char* name) {
  void* address = loaded_ ? dlsym(handle_, name) : nullptr;
  if (loaded_ && address == nullptr) loaded_ = fail("{} is too old: it has no {}", soname_, name);
  return address;
}

}  // namespace startd

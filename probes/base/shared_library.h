// A shared library that is loaded when first needed, so that commands that do not use it do not wait for it.
// It stays loaded. Packaging tools cannot see such a dependency, so the packages have to name it.
//
// Derive a table of functions from it, whose types come from the library's own header:
//
//   struct Libz : SharedLibrary {
//     Libz() : SharedLibrary("libz.so.1") {}
//     LIBRARY_FUNCTION(inflate);
//   };
#pragma once

#include "probes/base/result.h"

namespace startd {

class SharedLibrary {
 public:
  // After a failure, no function of the table may be called.
  const Result<>& loaded() const { return loaded_; }

 protected:
  explicit SharedLibrary(const char* soname);
  void* address_of(const char* name);

 private:
  const char* soname_;
  void* handle_;
  Result<> loaded_;
};

}  // namespace startd

// NOLINTNEXTLINE(bugprone-macro-parentheses): `name` is declared here
#define LIBRARY_FUNCTION(name) decltype(&::name) name = reinterpret_cast<decltype(&::name)>(address_of(#name))

#include "probes/base/shared_library.h"

#include <unistd.h>

#include "tests/unit/support.h"

extern "C" int startd_missing_function();

namespace startd {
namespace {

struct ProcessIds : SharedLibrary {
  explicit ProcessIds(const char* soname) : SharedLibrary(soname) {}
  LIBRARY_FUNCTION(getpid);
};

struct NewerLibc : SharedLibrary {
  NewerLibc() : SharedLibrary("libc.so.6") {}
  LIBRARY_FUNCTION(startd_missing_function);
  LIBRARY_FUNCTION(getpid);
};

TEST_CASE("a shared library's functions are called through its table") {
  const ProcessIds libc("libc.so.6");
  REQUIRE(libc.loaded());
  CHECK(libc.getpid() == getpid());
}

TEST_CASE("a missing library or function is named") {
  const ProcessIds absent("libstartd-absent.so.1");
  REQUIRE(!absent.loaded());
  CHECK(absent.loaded().error().message.starts_with("cannot load libstartd-absent.so.1: "));
  const NewerLibc newer;
  REQUIRE(!newer.loaded());
  CHECK(newer.loaded().error().message == "libc.so.6 is too old: it has no startd_missing_function");
}

}  // namespace
}  // namespace startd

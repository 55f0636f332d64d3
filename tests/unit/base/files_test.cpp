#include "probes/base/files.h"

#include "tests/unit/support.h"

namespace startd {

TEST_CASE("a replaced file leaves no draft behind") {
  const test::TempDir folder;
  const std::string path = folder.write("record", "old");
  test::must(replace_file(path, "new", 0600));
  CHECK(test::must(read_file(path)) == "new");
  CHECK(test::must(list_folder(folder.path())) == std::vector<std::string>{"record"});
}

TEST_CASE("reading stops at the limit and names the file") {
  CHECK(test::error_of(read_file("/dev/zero", 4096)) == "/dev/zero: larger than 4 KiB");
  const test::TempDir folder;
  CHECK(test::must(read_file(folder.write("full", "1234"), 4)) == "1234");
}

TEST_CASE("a folder is made with its parents, once") {
  const test::TempDir folder;
  CHECK(test::must(make_folder(folder.path() + "/a/b/c/", 0700)));
  CHECK_FALSE(test::must(make_folder(folder.path() + "/a/b/c", 0700)));
}

}  // namespace startd

#include <sys/stat.h>
#include <unistd.h>

#include "agent/guard/file_store.h"
#include "agent/root/container/docker_command.h"
#include "agent/root/container/exposure.h"
#include "probes/base/files.h"
#include "tests/unit/support.h"

namespace startd::root {
namespace {

struct StoreRig {
  void put(const std::string& key, std::size_t bytes, std::int64_t keep_free = 0) const {
    const Fd file = test::must(open_at(AT_FDCWD, folder.write("source", std::string(bytes, 'x')), O_RDONLY));
    test::must(store.put(key, "1", file.get(), {100, keep_free}));
    usleep(10'000);  // the clock of file times is coarse
  }
  bool take(const std::string& key) const {
    unlinkat(parent.get(), "taken", 0);
    return static_cast<bool>(store.link(key, "1", parent.get(), "taken"));
  }

  test::TempDir folder;
  Fd parent = test::must(open_at(AT_FDCWD, folder.path(), O_RDONLY));
  guard::FileStore store = test::must(guard::FileStore::open(parent.get(), "store", true));
};

}  // namespace

TEST_CASE_METHOD(StoreRig, "a store drops the least recently used to keep to its size") {
  put("a", 40);
  put("b", 40);
  CHECK(take("a"));
  put("c", 40);
  CHECK(store.keys() == std::vector<std::string>{"a", "c"});
  CHECK(guard::FileStore::bytes_in(folder.path() + "/store") == 80);
  put("too large", 101);
  put("no room", 10, INT64_MAX / 2);
  CHECK(store.find("too large") == "1");
  CHECK_FALSE(take("too large"));
  CHECK_FALSE(take("no room"));
  CHECK(guard::FileStore::bytes_in(folder.path() + "/store") == 0);
}

TEST_CASE_METHOD(StoreRig, "what a store gives is a copy that nobody may write to") {
  put("a", 3);
  test::must(write_file_at(parent.get(), "source", "new"));
  REQUIRE(take("a"));
  CHECK(test::must(read_file_at(parent.get(), "taken")) == "xxx");
  struct stat info {};
  CHECK((fstatat(parent.get(), "taken", &info, 0) == 0 && (info.st_mode & 0222) == 0));
  CHECK_FALSE(store.link("a", "2", parent.get(), "other"));
  REQUIRE(fchmodat(parent.get(), "store", 0777, 0) == 0);
  CHECK_FALSE(guard::FileStore::open(parent.get(), "store", false));
}

TEST_CASE("Docker is asked only for what the keeper's own configuration allows") {
  const guard::EnginePolicy policy{.volumes = {{"DATA", "/a:/b:ro"}}, .networks = {"lab"}};
  const auto options = [&](const guard::DockerSpec& wishes, const std::string& target = "/srv") {
    const guard::JobSpec spec{.container = guard::ContainerSpec{.docker = wishes}};
    return join(docker_run_options(spec, {"ann", 7, 8}, policy, {"name", {{"/box", target}}}).value_or({}),
                " ");
  };
  const std::string allowed = options({.volumes = {"DATA"}, .network = "lab", .keeps_capabilities = true});
  for (const char* word : {" --user=7:8 ", " --cap-drop=all ", " --volume=/a:/b:ro ", " --network=lab "})
    CHECK(allowed.find(word) != std::string::npos);
  CHECK(options({.volumes = {"/:/host"}}).empty());
  CHECK(options({.network = "container:other"}).empty());
  CHECK(options({.ports = {{"a = 1\nb", 80}}}).empty());
  CHECK(options({}, "/srv,source=/").empty());
}

TEST_CASE("which mounts of a container have a folder of the node's in them") {
  const std::string ours = "20 1 8:1 / / rw\n21 20 8:2 /big\\040disk /pilot rw\n";
  const auto covers = [&](const std::string& mount, std::int64_t id = 21,
                          const char* folder = "/pilot/execute") {
    return mounts_cover("40 39 0:50 / / ro\n41 40 " + mount + " /srv rw\n", ours, id, folder);
  };
  for (const char* mount : {"8:2 /", "8:2 /big\\040disk", "8:2 /big\\040disk/execute"}) CHECK(covers(mount));
  for (const char* mount : {"8:1 /", "8:2 /big", "8:2 /big\\040disk/execute/job-1"})
    CHECK_FALSE(covers(mount));
  CHECK(covers("8:1 /var", 20, "/var/execute"));
  CHECK_FALSE(covers("8:1 /usr", 20, "/var/execute"));
  CHECK(covers("8:1 /usr", 99));
}

}  // namespace startd::root

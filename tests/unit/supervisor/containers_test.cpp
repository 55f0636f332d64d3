#include <sys/mount.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>

#include "agent/guard/cpu_view.h"
#include "agent/guard/file_store.h"
#include "agent/root/container/docker_command.h"
#include "agent/root/container/exposure.h"
#include "probes/base/files.h"
#include "tests/unit/supervisor/keeper_fixture.h"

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

TEST_CASE("a store counts on room that is slow to show, but not on that of a file in use") {
  if (!runs_if(holds_in_child([] { return static_cast<bool>(guard::enter_mount_namespace()); }),
               "mount namespaces"))
    return;
  // Either keeps the blocks, but only the second is a use that can be seen.
  const int hold = GENERATE(O_PATH, O_RDONLY);
  const test::TempDir dir;
  CHECK(holds_in_child([&] {
    if (!guard::enter_mount_namespace() || mount("small", dir.path().c_str(), "tmpfs", 0, "size=16m") != 0)
      return false;
    const Fd top = must(open_at(AT_FDCWD, dir.path(), O_RDONLY));
    const Fd file = must(open_at(AT_FDCWD, dir.write("source", std::string(2 * kMiB, 'x')), O_RDONLY));
    const auto store = [&] { return must(guard::FileStore::open(top.get(), "store", true)); };
    std::vector<Fd> held;
    for (const char* key : {"a", "b", "c"}) {
      must(store().put(key, "1", file.get(), {INT64_MAX, 0}));
      must(store().link(key, "1", top.get(), key));
      held.push_back(must(open_at(top.get(), key, hold)));
      unlinkat(top.get(), key, 0);
    }
    for (int supervisor = 0; supervisor < 3; ++supervisor) store().trim({INT64_MAX, 9 * kMiB});
    if (hold == O_RDONLY) return store().keys().empty() && store().free_bytes() <= 8 * kMiB;
    const auto has_one_file_less = [&] {
      return store().keys().size() == 2 && store().free_bytes() / kMiB == 9;
    };
    const bool before_it_shows = has_one_file_less();
    held.clear();
    return before_it_shows && has_one_file_less();
  }));
}

TEST_CASE_METHOD(StoreRig, "a store leaves free what was promised after a job's start") {
  store.trim({100, INT64_MAX / 2});
  put("a", 40);
  CHECK_FALSE(take("a"));
  store.trim({100, 0});
  put("a", 40);
  CHECK(take("a"));
}

TEST_CASE_METHOD(StoreRig, "a file outlives a reboot only if it is known to be on the disk") {
  put("a", 40);
  const std::string entries = folder.path() + "/store/entries-1";
  const std::string entry = entries + "/" + test::must(list_folder(entries)).at(0);
  const bool is_old = GENERATE(false, true);
  const std::array<timespec, 2> long_ago{};
  if (is_old) REQUIRE(utimensat(AT_FDCWD, (entry + "/data").c_str(), long_ago.data(), 0) == 0);
  CHECK(take("a"));

  std::string about = test::must(read_file(entry + "/about"));
  const std::string boot = test::must(read_file("/proc/sys/kernel/random/boot_id")).substr(0, 8);
  if (const std::size_t at = about.find(boot); at != std::string::npos) about[at] = 'x';
  test::must(replace_file(entry + "/about", about, 0600));
  CHECK(take("a") == is_old);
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

TEST_CASE_METHOD(StoreRig, "a turn keeps out only those who want the same key, and leaves no file behind") {
  Fd turn = test::must(store.take_turn("a"));
  CHECK(store.take_turn("b", false));
  CHECK_FALSE(store.take_turn("a", false));
  turn.reset();
  CHECK(store.take_turn("a", false));
  CHECK(test::must(list_folder(folder.path() + "/store/turns")).size() == 1);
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

#include "agent/guard/tree_walk.h"

#include <sys/mount.h>

#include <algorithm>

#include "agent/guard/cpu_view.h"
#include "tests/unit/supervisor/keeper_fixture.h"

namespace startd::root {
namespace {

Fd open_test_folder(const std::string& path) { return must(open_at(AT_FDCWD, path, O_RDONLY | O_DIRECTORY)); }

}  // namespace

TEST_CASE("links are neither measured nor followed") {
  const test::TempDir dir;
  const std::string outside = dir.write("outside/precious", "0123456789");
  const std::string inside = dir.write("box/sub/file", "1234");
  REQUIRE(link(inside.c_str(), (dir.path() + "/box/same").c_str()) == 0);
  REQUIRE(symlink("../outside", (dir.path() + "/box/link").c_str()) == 0);
  REQUIRE(symlink("outside", (dir.path() + "/false-box").c_str()) == 0);
  const Fd parent = open_test_folder(dir.path());

  guard::TreeWalk walk(parent.get(), "box", guard::TreeWalk::Purpose::measure);
  while (!walk.advance(1)) {
  }
  CHECK(walk.bytes() == 4);
  CHECK(walk.files() == 4);
  CHECK(guard::remove_tree(parent.get(), "box"));
  CHECK(guard::remove_tree(parent.get(), "box"));
  CHECK_FALSE(guard::remove_tree(parent.get(), "false-box"));
  CHECK_FALSE(exists(dir.path() + "/box"));
  CHECK(exists(outside));
}

TEST_CASE("a very deep tree of closed folders is removed without root") {
  const test::TempDir dir;
  chmod(dir.path().c_str(), 0777);
  const Fd parent = open_test_folder(dir.path());
  CHECK(holds_in_child([&] {
    const rlimit few_files{32, 32};
    if ((geteuid() == 0 && setuid(65534) != 0) || setrlimit(RLIMIT_NOFILE, &few_files) != 0) return false;
    Fd folder(dup(parent.get()));
    for (int depth = 0; depth < 3000; ++depth) {
      if (mkdirat(folder.get(), "deep", 0700) != 0) return false;
      Fd below(openat(folder.get(), "deep", O_RDONLY));
      if (depth > 0) fchmod(folder.get(), 0);
      folder = std::move(below);
    }
    return static_cast<bool>(guard::remove_tree(parent.get(), "deep"));
  }));
  CHECK_FALSE(exists(dir.path() + "/deep"));
}

TEST_CASE("closed folders are measured without root, and are open only while the job stands still") {
  const test::TempDir dir;
  chmod(dir.path().c_str(), 0777);
  const Fd parent = open_test_folder(dir.path());
  const int entries_per_turn = GENERATE(1, 1000);
  CHECK(holds_in_child([&] {
    if (geteuid() == 0 && setuid(65534) != 0) return false;
    std::vector<std::pair<Fd, mode_t>> folders;
    for (const auto& [path, mode] : std::initializer_list<std::pair<std::string, mode_t>>{
             {"box", 0}, {"box/a", 0311}, {"box/b", 01644}, {"box/b/open", 0755}, {"box/b/open/c", 0}}) {
      mkdirat(parent.get(), path.c_str(), 0700);
      folders.emplace_back(Fd(openat(parent.get(), path.c_str(), O_RDONLY)), mode);
      const Fd file(openat(parent.get(), (path + "/file").c_str(), O_WRONLY | O_CREAT, 0));
      if (!write_all(file.get(), "123")) return false;
    }
    for (const auto& [folder, mode] : folders) fchmod(folder.get(), mode);
    const auto modes_are_kept = [&] {
      return std::ranges::all_of(folders, [](const auto& folder) {
        struct stat info {};
        return fstat(folder.first.get(), &info) == 0 && (info.st_mode & ALLPERMS) == folder.second;
      });
    };
    bool is_still = false;
    bool is_unseen = true;
    guard::TreeWalk walk(parent.get(), "box", guard::TreeWalk::Purpose::measure, [&](bool still) {
      is_unseen = is_unseen && std::exchange(is_still, still) != still && modes_are_kept();
    });
    for (bool is_over = false; !is_over && is_unseen;) {
      is_over = walk.advance(entries_per_turn);
      is_unseen = is_unseen && !is_still && modes_are_kept();
    }
    return is_unseen && walk.outcome() && walk.bytes() == 15 && walk.files() == 9;
  }));
  CHECK(guard::remove_tree(parent.get(), "box"));
}

TEST_CASE("a mount inside the tree is left alone") {
  if (!runs_if(holds_in_child([] { return static_cast<bool>(guard::enter_mount_namespace()); }),
               "mount namespaces"))
    return;
  const test::TempDir dir;
  const std::string outside = dir.write("outside/precious", "");
  dir.write("box/mounted/covered", "");
  CHECK(holds_in_child([&] {
    return guard::enter_mount_namespace() &&
           mount((dir.path() + "/outside").c_str(), (dir.path() + "/box/mounted").c_str(), nullptr, MS_BIND,
                 nullptr) == 0 &&
           !guard::remove_tree(open_test_folder(dir.path()).get(), "box");
  }));
  CHECK(exists(outside));
}

TEST_CASE("a removal stops if its folder is moved out of the tree") {
  const test::TempDir dir;
  dir.write("box/a/b/file", "");
  dir.write("outside/precious", "");
  const Fd parent = open_test_folder(dir.path());
  guard::TreeWalk walk(parent.get(), "box", guard::TreeWalk::Purpose::remove);
  while (exists(dir.path() + "/box/a/b/file")) walk.advance(1);
  REQUIRE(renameat(parent.get(), "box/a/b", parent.get(), "outside/b") == 0);
  CHECK(walk.advance(100));
  CHECK(test::error_of(walk.outcome()) == "the folder b was moved");
  CHECK(exists(dir.path() + "/outside/b"));
}

}  // namespace startd::root

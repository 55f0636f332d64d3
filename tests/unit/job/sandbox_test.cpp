#include "agent/job/transfer/sandbox.h"

#include <filesystem>
#include <random>

#include "agent/job/transfer/manifest.h"
#include "tests/unit/job/helpers.h"

namespace startd::job {

TEST_CASE("a name is resolved to a path in the sandbox, or to an absolute one") {
  const TempDir top;
  top.write("private", "");
  top.write("box/d/file", "");
  top.write("box2/file", "");
  link_in(top, "execute", "box");
  link_in(top, "box/near", "d/file");
  link_in(top, "box/d/up", "../near");
  link_in(top, "box/d/far", top.path() + "/execute//near");
  link_in(top, "box/real", top.path() + "/box/d/file");
  link_in(top, "box/folder", "d");
  link_in(top, "box/out", "../private");
  link_in(top, "box/sibling", top.path() + "/box2/file");
  link_in(top, "box/through", top.path() + "/box/../private");
  link_in(top, "box/root", "/");
  link_in(top, "box/loop", "loop");
  const Sandbox sandbox = must(Sandbox::open(top.path() + "/execute"));

  for (const char* name : {"near", "d/up", "d/far", "real", "folder/file", "./folder/../d//file"}) {
    CHECK(must(sandbox.resolve(name)).path == "d/file");
  }
  CHECK(must(sandbox.resolve("folder")).is_link);
  CHECK(!must(sandbox.resolve("folder/file")).is_link);
  const std::string real_top = std::filesystem::canonical(top.path());
  for (const char* name : {"out", "through", "d/../../private"}) {
    CHECK(must(sandbox.resolve(name)).path == real_top + "/private");
  }
  CHECK(must(sandbox.resolve("sibling")).path == real_top + "/box2/file");
  CHECK(must(sandbox.resolve("d/..")).path.empty());
  CHECK(sandbox.resolve("root/proc/self/environ").error().code == EACCES);
  CHECK(!sandbox.open_resolved(real_top + "/box/out"));
  CHECK(sandbox.resolve("loop").error().code == ELOOP);
  CHECK(sandbox.resolve("near/x").error().code == ENOTDIR);
  CHECK(sandbox.resolve(std::string(5000, 'x')).error().code == ENAMETOOLONG);
}

TEST_CASE("no name that was not resolved reads or writes outside the sandbox") {
  const TempDir top;
  top.write("outside/file", "private");
  top.write("box/d/file", "");
  link_in(top, "box/folder", "../outside");
  link_in(top, "box/d/file2", top.path() + "/outside/file");
  const Sandbox sandbox = must(Sandbox::open(top.path() + "/box"));

  const Names parts = {"..", ".", "", "d", "folder", "outside", "file", "file2", "new", top.path()};
  std::mt19937 random(1);
  for (const bool writes : {false, true}) {
    for (int round = 0; round < 1000; ++round) {
      std::string name = parts[random() % parts.size()];
      for (auto more = random() % 4; more > 0; --more) name += "/" + parts[random() % parts.size()];
      if (const Result<Fd> file = sandbox.open_file(name)) CHECK(must(read_all(file->get())).empty());
      if (const auto entry = sandbox.resolve(name); entry && S_ISREG(entry->status.st_mode)) {
        CHECK((entry->status.st_size != 0) == entry->path.starts_with('/'));
      }
      if (writes) (void)sandbox.create_file(name);
      if (writes) (void)sandbox.make_folder(name, 0700);
      unlink((top.path() + "/box/folder").c_str());
      (void)!symlink("../outside", (top.path() + "/box/folder").c_str());
    }
  }
  CHECK(must(list_folder(top.path())) == Names{"box", "outside"});
  CHECK(must(list_folder(top.path() + "/outside")) == Names{"file"});
  CHECK(content_of(top, "outside/file") == "private");
}

TEST_CASE("a file takes the place of a link, and a pipe is never waited for") {
  const TempDir top;
  top.write("private", "private");
  top.write("box/x", "");
  link_in(top, "box/.machine.ad", "../private");
  link_in(top, "box/" + std::string(kReplacementFile), "../private");
  mkfifo((top.path() + "/box/pipe").c_str(), 0600);
  const Sandbox sandbox = must(Sandbox::open(top.path() + "/box"));

  must(sandbox.replace_file(".machine.ad", "new"));
  CHECK(content_of(top, "box/.machine.ad") == "new");
  CHECK(content_of(top, "private") == "private");
  CHECK(error_of(sandbox.open_file("pipe")) == "pipe: not a regular file");
}

TEST_CASE("a write in the same clock tick as the transfer is seen") {
  const TempDir folder;
  const Sandbox sandbox = must(Sandbox::open(folder.path()));
  for (int round = 0; round < 50; ++round) {
    folder.write("kept with\nodd name", "a");
    const std::string changed = folder.write("changed", "a");
    const std::string encoded = must(Manifest::take(sandbox)).encode();
    must(write_file_at(AT_FDCWD, changed, "b"));

    const Manifest manifest = must(Manifest::decode(encoded));
    const auto is_unchanged = [&](const char* name) {
      return manifest.is_unchanged(name, must(sandbox.resolve(name)).status);
    };
    CHECK(is_unchanged("kept with\nodd name"));
    CHECK(!is_unchanged("changed"));
  }
  CHECK(error_of(Manifest::decode("version 1\n2\n")) == "its version is not 1");
}

}  // namespace startd::job

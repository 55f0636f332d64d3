#include "agent/node/daemon_log.h"

#include <sys/stat.h>
#include <unistd.h>

#include <cstdlib>

#include "probes/base/files.h"
#include "probes/base/log.h"
#include "tests/unit/support.h"

namespace startd::node {

TEST_CASE("where only the journal has the log, its latest lines can be fetched") {
  const test::TempDir folder;
  const Fd real_errors(dup(STDERR_FILENO));
  const Fd journal = test::must(open_at(AT_FDCWD, folder.write("journal", ""), O_WRONLY));
  dup2(journal.get(), STDERR_FILENO);
  struct stat info {};
  fstat(journal.get(), &info);
  setenv("JOURNAL_STREAM", fmt::format("{}:{}", info.st_dev, info.st_ino).c_str(), 1);

  direct_log({}, folder.path());
  for (int i = 0; i <= 10'000; ++i) log::info("event {}", i);
  const Result<std::string> text = read_log({}, folder.path(), false);
  log::set_sink({});
  unsetenv("JOURNAL_STREAM");
  dup2(real_errors.get(), STDERR_FILENO);

  CHECK(test::must(text).ends_with(" event 10000\n"));
  CHECK((text->size() > 60'000 && text->size() < 140'000));
  CHECK(test::must(list_folder(folder.path())) == std::vector<std::string>{"journal"});
}

}  // namespace startd::node

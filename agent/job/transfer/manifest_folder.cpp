#include "agent/job/transfer/manifest_folder.h"

#include "agent/job/names.h"
#include "probes/base/files.h"
#include "probes/base/text.h"

namespace startd::job {

std::string manifest_folder(const classad::Ad& job) {
  // Whatever it is called, it lies in the sandbox.
  std::vector<std::string> named = path_components(job.string("ManifestDir").value_or(""));
  std::erase(named, "..");
  if (!named.empty()) return join(named, "/");
  if (!job.string("ManifestDir") && !job.boolean("ManifestDesired").value_or(false)) return "";
  return fmt::format("{}_{}_manifest", job.integer("ClusterId").value_or(0),
                     job.integer("ProcId").value_or(0));
}

Result<> list_sandbox(const Sandbox& sandbox, const std::string& folder, std::string_view name) {
  std::string path;
  for (const std::string& component : path_components(folder)) {
    path = join_path(path, component);
    TRY(sandbox.make_folder(path, 0700));
  }
  const Fd file = TRY(sandbox.create_file(join_path(folder, name)));
  fchmod(file.get(), 0644);
  std::string lines;
  sandbox.walk([&](const std::string& entry, const struct stat& status) {
    lines += fmt::format("./{}{}\n", entry, S_ISDIR(status.st_mode) ? "/" : "");
  });
  return in_context(printable(join_path(folder, name)), write_all(file.get(), lines));
}

}  // namespace startd::job

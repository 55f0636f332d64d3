#include "agent/job/transfer/output_files.h"

#include <fcntl.h>
#include <sys/wait.h>

#include <algorithm>
#include <map>
#include <set>

#include "agent/guard/container_view.h"
#include "agent/job/names.h"
#include "agent/job/transfer/checkpoint_manifest.h"
#include "agent/job/transfer/credential_files.h"
#include "agent/job/transfer/manifest.h"
#include "agent/job/transfer/manifest_folder.h"
#include "agent/job/transfer/remaps.h"
#include "agent/job/transfer/url_transfer.h"
#include "probes/base/text.h"

namespace startd::job {
namespace {

constexpr std::size_t kMaxNotes = 10;

bool is_our_file(std::string_view name) {
  return name == kJobAdFile || name == kMachineAdFile || name == kChirpFile ||
         name.starts_with(kCheckpointManifestPrefix) || name == kReplacementFile ||
         name == kPluginInputFile || name == kPluginOutputFile;
}

std::vector<std::string> file_list(const classad::Ad& job, std::string_view attribute) {
  return split(job.string(attribute).value_or(""), ",");
}

// Only a job that says what success is can fail.
bool missed_success(const classad::Ad& job, const JobEnd& end) {
  const std::optional<std::int64_t> code = job.integer("JobSuccessExitCode");
  const std::optional<std::int64_t> signal = job.integer("JobSuccessExitSignal");
  if (end.cause != JobEnd::Cause::exited || (!code && !signal)) return false;
  if (job.boolean("JobSuccessExitBySignal").value_or(false)) {
    return !WIFSIGNALED(end.wait_status) || WTERMSIG(end.wait_status) != signal;
  }
  return !WIFEXITED(end.wait_status) || WEXITSTATUS(end.wait_status) != code.value_or(0);
}

// How much of the URL's end repeats the end of the path, in whole components.
std::size_t bytes_of_name_in(std::string_view url, const std::string& source) {
  const std::vector<std::string> components = path_components(source);
  std::string tail;
  for (auto component = components.rbegin(); !url.empty() && component != components.rend(); ++component) {
    std::string longer = fmt::format("/{}{}", *component, tail);
    if (!url.ends_with(longer)) break;
    tail = std::move(longer);
  }
  return tail.size();
}

class OutputFinder {
 public:
  OutputFinder(const Sandbox& sandbox, const WorkerTask& task)
      : sandbox_(sandbox),
        task_(task),
        is_final_(is_final_transfer(task.job, task.end)),
        keeps_paths_(task.job.boolean("PreserveRelativePaths").value_or(false)),
        // The job's failure is the news, not the files it did not get to write.
        is_lenient_(missed_success(task.job, task.end)),
        destination_(task.job.string("OutputDestination").value_or("")),
        remaps_(task.job.string("TransferOutputRemaps").value_or("")),
        credentials_(CredentialNames::of(task.job)) {
    std::vector<std::string> paths = credential_paths(sandbox, credentials_);
    if (credentials_.any()) {
      for (std::string& name : sandbox.list("").value_or({})) {
        if (name.starts_with(kCredentialDraftPrefix)) paths.push_back(std::move(name));
      }
    }
    for (const std::string& path : paths) {
      if (const Result<Sandbox::Entry> entry = sandbox.resolve(path))
        credential_files_.emplace(entry->status.st_dev, entry->status.st_ino);
    }
  }

  void add_listed(const std::string& source) {
    const Result<Sandbox::Entry> entry = sandbox_.resolve(source);
    if (!entry) return cannot_send(entry.error());
    if (is_credential(*entry)) return left_out({printable(source) + ": it is the job's credential"});

    const std::vector<std::string> components = path_components(source);
    const bool has_dots = std::count(components.begin(), components.end(), "..") != 0;
    const std::string_view last = base_name(source);
    const bool contents_only = last.empty() || last == "." || last == "..";
    if (contents_only && !S_ISDIR(entry->status.st_mode)) {
      return cannot_send(system_error(ENOTDIR, printable(source)));
    }
    std::string name(contents_only ? "" : last);
    if (keeps_paths_ && !source.starts_with('/') && !has_dots) {
      name = join(components, "/");
      add_folders_on(components);
    }
    contents_only ? add_contents(source, name, *entry) : add(source, name, *entry);
  }

  void add_new_and_changed() {
    const Manifest inputs = read_manifest();
    const std::vector<std::string> spooled = file_list(task_.job, "TransferIntermediate");
    const std::set<std::string> changed_earlier(spooled.begin(), spooled.end());
    const std::string executable(base_name(task_.job.string("Cmd").value_or("")));

    const Result<std::vector<std::string>> names = sandbox_.list("");
    if (!names) return cannot_send(names.error());
    for (const std::string& name : *names) {
      if (name == executable) continue;
      const Result<Sandbox::Entry> entry = sandbox_.resolve(name);
      if (!entry) {
        left_out(entry.error());
        continue;
      }
      const bool is_new =
          !inputs.is_unchanged(name, entry->status) || (is_final_ && changed_earlier.contains(name));
      if (!S_ISREG(entry->status.st_mode) || !is_new) continue;
      // Nobody has asked for a file outside that the job cannot read, so it holds no job.
      const Result<Fd> readable = entry->path.starts_with('/') ? sandbox_.open_resolved(entry->path) : Fd();
      readable ? add(name, name, *entry) : left_out(readable.error());
    }
  }

  OutputFiles finish() { return std::move(found_); }

 private:
  Manifest read_manifest() {
    Result<Manifest> manifest = Manifest::decode(task_.manifest);
    if (manifest) return *std::move(manifest);
    found_.notes.push_back("every file counts as new, for the list of inputs is unreadable: " +
                           manifest.error().message);
    return {};
  }

  // `source` is the path as the job would write it, which remaps go by.
  void add(const std::string& source, const std::string& name, const Sandbox::Entry& entry) {
    const mode_t mode = entry.status.st_mode;
    if (is_our_file(base_name(source)) || S_ISSOCK(mode) || is_credential(entry)) return;
    if (guard::view_of_this_job() && entry.path == guard::kDoorFolder) return;
    if (S_ISREG(mode)) {
      const std::string url = url_for(source);
      return keep({name, entry.path, url, false, mode, entry.status.st_size, bytes_of_name_in(url, source)});
    }
    if (!S_ISDIR(mode)) return left_out({printable(source) + ": not a regular file"});
    // A link to a folder goes as a copy, since the protocol has no links.
    if (entry.is_link && holds_an_open_folder(entry.path))
      return left_out({printable(source) + ": a link to a folder that it is in"});
    add_folder(source, name, entry);
    add_contents(source, name, entry);
  }

  // By whatever name or link.
  bool is_credential(const Sandbox::Entry& entry) const {
    return credentials_.covers(entry.path) ||
           credential_files_.contains({entry.status.st_dev, entry.status.st_ino});
  }

  bool holds_an_open_folder(const std::string& folder) const {
    const std::string prefix = sandbox_.real(folder) + (folder.empty() || folder == "/" ? "" : "/");
    return std::ranges::any_of(open_folders_, [&](const std::string& open) {
      return (sandbox_.real(open) + "/").starts_with(prefix);
    });
  }

  void add_folder(const std::string& source, const std::string& name, const Sandbox::Entry& entry) {
    // URLs have no folders.
    if (url_for(source).empty()) keep({name, entry.path, "", true, entry.status.st_mode});
  }

  void add_folders_on(const std::vector<std::string>& components) {
    std::string path;
    for (const std::string& component : components) {
      path = join_path(path, component);
      if (positions_.contains(path)) continue;
      const Result<Sandbox::Entry> entry = sandbox_.resolve(path);
      if (entry && S_ISDIR(entry->status.st_mode)) add_folder(path, path, *entry);
    }
  }

  bool is_link(const std::string& path) const {
    struct stat status {};
    return fstatat(sandbox_.fd(), path.c_str(), &status, AT_SYMLINK_NOFOLLOW) == 0 && S_ISLNK(status.st_mode);
  }

  void add_contents(const std::string& source, const std::string& name, const Sandbox::Entry& folder) {
    const Result<std::vector<std::string>> children = sandbox_.list(folder.path);
    if (!children) return cannot_send(children.error());
    if (open_folders_.size() == kMaxFolderDepth || name.size() > kMaxPathBytes)
      return cannot_send(system_error(ENAMETOOLONG, printable(source)));
    open_folders_.push_back(folder.path);
    for (const std::string& child : *children) {
      if (++visited_ > kMaxOutputFiles) {
        cannot_send({fmt::format("the output has more than {} files", kMaxOutputFiles), E2BIG});
        break;
      }
      const Result<Sandbox::Entry> entry = sandbox_.resolve(join_path(folder.path, child));
      if (entry) {
        add(join_path(source, child), join_path(name, child), *entry);
      } else if (entry.error().code == ENOENT || is_link(join_path(folder.path, child))) {
        left_out(entry.error());  // a link to nothing that the job can see
      } else {
        cannot_send(entry.error());
      }
    }
    open_folders_.pop_back();
  }

  // Of two files for one place, the later wins.
  void keep(OutputFile file) {
    const auto [position, is_new] =
        positions_.emplace(file.url.empty() ? file.name : file.url, found_.files.size());
    if (is_new) {
      found_.files.push_back(std::move(file));
    } else {
      found_.files[position->second] = std::move(file);
    }
  }

  // The shadow applies every remap that is not to a URL.
  std::string url_for(const std::string& source) const {
    if (task_.end.cause == JobEnd::Cause::checkpointed)
      return checkpoint_url(task_.job, task_.end.checkpoint_number, source);
    if (!is_final_) return "";
    std::string target;
    if (destination_.empty()) {
      target = remaps_.find(source).value_or("");
    } else if (source == kStdoutFile || source == kStderrFile) {
      target = task_.job.string(source == kStdoutFile ? "Out" : "Err").value_or("");
    } else {
      target = join_path(destination_, join(path_components(source), "/"));
    }
    return url_scheme(target).empty() ? "" : target;
  }

  void cannot_send(const Error& error) {
    if (is_lenient_) return left_out(error);
    if (!found_.problem) found_.problem = error;
  }

  void left_out(const Error& error) {
    if (found_.notes.size() < kMaxNotes) found_.notes.push_back("not transferred: " + error.message);
  }

  const Sandbox& sandbox_;
  const WorkerTask& task_;
  bool is_final_;
  bool keeps_paths_;
  bool is_lenient_;
  std::string destination_;
  Remaps remaps_;
  CredentialNames credentials_;
  std::set<std::pair<dev_t, ino_t>> credential_files_;
  OutputFiles found_;
  std::map<std::string, std::size_t> positions_;
  std::vector<std::string> open_folders_;  // whose contents are being added
  std::size_t visited_ = 0;
};

}  // namespace

bool transfers_output(const classad::Ad& job, const JobSite& site, const JobEnd& end) {
  return site.transfers_files &&
         (end.cause != JobEnd::Cause::evicted ||
          equals_nocase(job.string("WhenToTransferOutput").value_or(""), "ON_EXIT_OR_EVICT"));
}

bool is_final_transfer(const classad::Ad& job, const JobEnd& end) {
  if (end.cause == JobEnd::Cause::checkpointed) return false;
  return end.cause == JobEnd::Cause::exited || !job.boolean("SpoolOnEvict").value_or(true);
}

std::optional<std::vector<std::string>> listed_outputs(const classad::Ad& job, const JobSite& site,
                                                       const JobEnd& end) {
  const bool has_failed = missed_success(job, end);
  const bool lists_checkpoint = end.cause == JobEnd::Cause::checkpointed && job.string("TransferCheckpoint");
  const char* const list = has_failed         ? "FailureFiles"
                           : lists_checkpoint ? "TransferCheckpoint"
                                              : "TransferOutput";
  if (!has_failed && !job.string(list)) return std::nullopt;
  std::vector<std::string> names = file_list(job, list);
  const StreamNames streams = stream_names(job, site);
  for (const std::string& stream : {streams.output, streams.error}) {
    if (!stream.empty()) names.push_back(stream);
  }
  return names;
}

OutputFiles find_output_files(const Sandbox& sandbox, const WorkerTask& task, const std::string& core_file) {
  OutputFinder finder(sandbox, task);
  if (const auto names = listed_outputs(task.job, task.site, task.end)) {
    for (const std::string& name : *names) finder.add_listed(name);
    if (!core_file.empty()) finder.add_listed(core_file);
  } else {
    finder.add_new_and_changed();
  }
  if (const std::string folder = manifest_folder(task.job); !folder.empty() && sandbox.resolve(folder))
    finder.add_listed(folder);
  return finder.finish();
}

}  // namespace startd::job

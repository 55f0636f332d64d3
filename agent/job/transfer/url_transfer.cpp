#include "agent/job/transfer/url_transfer.h"

#include <sys/stat.h>
#include <sys/wait.h>

#include <algorithm>
#include <map>
#include <utility>

#include "agent/job/names.h"
#include "probes/base/files.h"
#include "probes/base/program.h"
#include "probes/base/text.h"
#include "slots/classad/ad_text.h"

namespace startd::job {
namespace {

constexpr int kPluginFailed = 1 << 8;
constexpr std::size_t kMaxQuotedOutput = 500;

// TransferPlugins is "tar = my_tar; http,https = tools/my_web". The programs came with the input.
std::vector<Plugin> own_plugins(const classad::Ad& job) {
  std::vector<Plugin> plugins;
  for (const std::string& entry : split(job.string("TransferPlugins").value_or(""), ";")) {
    const std::size_t equals = entry.find('=');
    if (equals == std::string::npos) continue;
    plugins.push_back({.path = std::string(trim(std::string_view(entry).substr(equals + 1))),
                       .methods = split(to_lower(entry.substr(0, equals)))});
  }
  return plugins;
}

// The end of a program's output, where its complaint is.
std::string last_words(std::string_view output) {
  output = trim(output);
  if (output.size() > kMaxQuotedOutput) output.remove_prefix(output.size() - kMaxQuotedOutput);
  return printable(join(split(output, "\r\n"), " "));
}

int subcode_of(const ProgramEnd& end) {
  if (end.timed_out) return ETIME;
  return end.wait_status == 0 ? kPluginFailed : end.wait_status;
}

// The URL may hold a secret, so curl reads it from its input rather than from its visible arguments.
std::string curl_url_line(std::string_view url) {
  std::string line = "url = \"";
  for (const char c : url) {
    if (static_cast<unsigned char>(c) <= ' ' || c == '"' || c == '\\') {
      line += fmt::format("%{:02X}", static_cast<int>(c));
    } else {
      line += c;
    }
  }
  return line + "\"\n";
}

class UrlMover {
 public:
  using Outcome = std::optional<UrlFailure>;

  UrlMover(Direction direction, const Sandbox& sandbox, const WorkerTask& task, int cancel_fd)
      : is_upload_(direction == Direction::upload),
        sandbox_(sandbox),
        options_(task.options),
        cancel_fd_(cancel_fd),
        plugins_(task.options.plugins.list) {
    for (Plugin& plugin : own_plugins(task.job)) {
      // With PreserveRelativePaths it keeps its folder.
      Result<Sandbox::Entry> program = sandbox.resolve(plugin.path);
      if (!program) program = sandbox.resolve(base_name(plugin.path));
      if (program) (void)sandbox.set_mode(program->path, 0755);
      plugin.path = sandbox.absolute(program ? program->path : base_name(plugin.path));
      plugins_.push_back(std::move(plugin));
    }
    for (std::size_t i = 0; i < plugins_.size(); ++i) {
      for (const std::string& method : plugins_[i].methods) plugin_by_method_[method] = i;
    }
  }

  Outcome move_all(const std::vector<UrlFile>& files) {
    std::map<std::size_t, std::vector<UrlFile>> batches;
    for (const UrlFile& file : files) {
      if (!options_.allow_urls) return failure(file.url, "ENABLE_URL_TRANSFERS is false on this node", EPERM);
      const std::optional<std::size_t> plugin = plugin_for(file.url);
      if (!plugin) return failure(file.url, "this node has no plugin for its scheme", EPROTONOSUPPORT);
      batches[*plugin].push_back(file);
    }
    for (const auto& [index, batch] : batches) {
      is_own_plugin_ = index >= options_.plugins.list.size();
      if (Outcome failed = move_batch(plugins_[index], batch)) return failed;
    }
    return std::nullopt;
  }

 private:
  // In "name+https", the first part names a credential.
  std::optional<std::size_t> plugin_for(const std::string& url) const {
    const std::string scheme = url_scheme(url);
    for (const std::string& method : {scheme, scheme.substr(scheme.find_last_of("+-.") + 1)}) {
      if (const auto found = plugin_by_method_.find(method); found != plugin_by_method_.end()) {
        return found->second;
      }
    }
    return std::nullopt;
  }

  Outcome move_batch(const Plugin& plugin, const std::vector<UrlFile>& files) const {
    if (plugin.interface == Plugin::Interface::multi_file) {
      Outcome outcome = run_multi_file(plugin, files);
      (void)sandbox_.remove_file(kPluginInputFile);
      (void)sandbox_.remove_file(kPluginOutputFile);
      return outcome;
    }
    for (const UrlFile& file : files) {
      const bool is_curl = plugin.interface == Plugin::Interface::curl;
      if (Outcome failed = is_curl ? run_curl(plugin, file) : run_single_file(plugin, file)) return failed;
    }
    return std::nullopt;
  }

  Outcome run_curl(const Plugin& plugin, const UrlFile& file) const {
    // --disable works only in first place. It keeps curl from reading a .curlrc.
    std::vector<std::string> arguments = split(
        "--disable --silent --show-error --fail --globoff --location --max-redirs 20 --proto =http,https "
        "--proto-redir =http,https --connect-timeout 60 --speed-limit 1 --speed-time 300 --retry 2 --config "
        "-",
        " ");
    arguments.insert(arguments.begin(), plugin.path);
    arguments.insert(arguments.end(),
                     {is_upload_ ? "--upload-file" : "--output", sandbox_.absolute(file.path)});
    if (is_upload_) arguments.insert(arguments.end(), {"--output", std::string(kNullFile)});

    const Result<ProgramEnd> end = run(std::move(arguments), curl_url_line(file.url));
    if (!end) return could_not_start(file.url, end.error());
    if (end->succeeded()) return std::nullopt;
    // HTCondor's curl_plugin exits with 1 whatever went wrong, and users' policies test for that.
    return failure(file.url, complaint(plugin, *end), end->timed_out ? ETIME : kPluginFailed);
  }

  Outcome run_single_file(const Plugin& plugin, const UrlFile& file) const {
    const std::string local = sandbox_.absolute(file.path);
    const Result<ProgramEnd> end =
        run({plugin.path, is_upload_ ? local : file.url, is_upload_ ? file.url : local});
    if (!end) return could_not_start(file.url, end.error());
    if (end->succeeded()) return std::nullopt;
    const classad::Ad result = classad::parse_ad(end->output).value_or({});
    const std::optional<std::string> error = result.string("TransferError");
    return failure(file.url, error ? last_words(*error) : complaint(plugin, *end), subcode_of(*end));
  }

  Outcome run_multi_file(const Plugin& plugin, const std::vector<UrlFile>& files) const {
    const std::string& first_url = files.front().url;
    if (const Result<> written = write_requests(files); !written) {
      return failure(first_url, written.error().message, written.error().code);
    }
    std::vector<std::string> arguments = {plugin.path, "-infile", sandbox_.absolute(kPluginInputFile),
                                          "-outfile", sandbox_.absolute(kPluginOutputFile)};
    if (is_upload_) arguments.emplace_back("-upload");
    const Result<ProgramEnd> end = run(std::move(arguments));
    if (!end) return could_not_start(first_url, end.error());

    const Result<std::vector<classad::Ad>> results = read_results();
    for (const classad::Ad& result : results.value_or({})) {
      if (result.boolean("TransferSuccess").value_or(false)) continue;
      const std::optional<std::string> error = result.string("TransferError");
      return failure(result.string("TransferUrl").value_or(first_url),
                     error ? last_words(*error) : complaint(plugin, *end), subcode_of(*end));
    }
    if (!end->succeeded()) return failure(first_url, complaint(plugin, *end), subcode_of(*end));
    if (results && !results->empty()) return std::nullopt;
    const std::string why = results ? "it is empty" : last_words(results.error().message);
    return failure(first_url, fmt::format("{} left no usable report: {}", printable(plugin.path), why),
                   kPluginFailed);
  }

  Result<> write_requests(const std::vector<UrlFile>& files) const {
    std::string text;
    for (const UrlFile& file : files) {
      classad::Ad request;
      request.set("Url", file.url);
      request.set("LocalFileName", sandbox_.absolute(file.path));
      text += classad::to_new_syntax(request) + "\n";
    }
    TRY(sandbox_.create_file(kPluginOutputFile));
    return write_all(TRY(sandbox_.create_file(kPluginInputFile)).get(), text);
  }

  Result<std::vector<classad::Ad>> read_results() const {
    const Fd file = TRY(sandbox_.open_file(kPluginOutputFile));
    // Reading that much could take more memory than a confined worker has.
    if (struct stat info{};
        fstat(file.get(), &info) == 0 && std::cmp_greater(info.st_size, kMaxPluginResultBytes))
      return fail("larger than {}", format_size(kMaxPluginResultBytes));
    return classad::parse_ads(TRY(read_all(file.get(), kMaxPluginResultBytes)));
  }

  Result<ProgramEnd> run(std::vector<std::string> arguments, std::string input = "") const {
    Environment environment = options_.plugin_environment;
    environment.emplace("PATH", "/usr/local/bin:/usr/bin:/bin");
    environment["_CONDOR_JOB_AD"] = sandbox_.absolute(kJobAdFile);
    environment["_CONDOR_MACHINE_AD"] = sandbox_.absolute(kMachineAdFile);
    return run_program({.arguments = std::move(arguments),
                        .environment = std::move(environment),
                        .time_limit = options_.plugin_time_limit,
                        .input = std::move(input),
                        .cancel_fd = cancel_fd_});
  }

  static std::string complaint(const Plugin& plugin, const ProgramEnd& end) {
    const std::string words = last_words(end.output);
    return fmt::format("{} {}{}{}", printable(plugin.path), end.describe(), words.empty() ? "" : ": ", words);
  }

  UrlFailure could_not_start(const std::string& url, const Error& error) const {
    UrlFailure result = failure(url, error.message, error.code);
    // A URL that is too long for an argument is the job's doing.
    result.is_node_fault = !is_own_plugin_ && error.code != E2BIG;
    return result;
  }

  UrlFailure failure(const std::string& url, std::string_view why, int subcode) const {
    return {fmt::format("cannot {} {}: {}", is_upload_ ? "upload to" : "download", url_for_display(url), why),
            subcode};
  }

  bool is_upload_;
  const Sandbox& sandbox_;
  const TransferOptions& options_;
  int cancel_fd_;
  std::vector<Plugin> plugins_;  // the node's, then the job's
  std::map<std::string, std::size_t> plugin_by_method_;
  bool is_own_plugin_ = false;  // the one that is running
};

}  // namespace

std::optional<UrlFailure> transfer_urls(const std::vector<UrlFile>& files, Direction direction,
                                        const Sandbox& sandbox, const WorkerTask& task, int cancel_fd) {
  if (files.empty()) return std::nullopt;
  return UrlMover(direction, sandbox, task, cancel_fd).move_all(files);
}

}  // namespace startd::job

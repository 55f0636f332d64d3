// Builds a Config from files, commands and single definitions. load() decides which, and in what order.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "probes/base/result.h"
#include "slots/config/config.h"
#include "slots/config/expander.h"
#include "slots/config/lines.h"

namespace startd::config {

// Our folders default to places of our own, but a site that sets LOCAL_DIR expects them there.
inline constexpr std::pair<std::string_view, std::string_view> kFoldersInLocalDir[] = {
    {"EXECUTE", "$(LOCAL_DIR)/execute"},
    {"LOG", "$(LOCAL_DIR)/log"},
    {"SPOOL", "$(LOCAL_DIR)/spool"},
    {"ETC", "$(LOCAL_DIR)"}};

class Reader {
 public:
  Reader(const Defaults& defaults, const Environment& environment, std::uint64_t random_seed);
  // Goes on where finish() stopped.
  explicit Reader(Config config);
  Reader(const Reader&) = delete;
  Reader& operator=(const Reader&) = delete;

  // A file, or a command if it ends in `|`. `cause` is the line or knob that names it.
  Result<> read_source(std::string_view source, bool required, const Origin& cause);
  // A file's text, from which on no `include` is followed.
  Result<> read_sealed(const std::string& text);
  // Statements that stand for one line at `origin`.
  Result<> read_generated(std::string_view text, const Origin& origin);
  // Replaces references to the name itself by its present text.
  Result<> define(std::string_view name, std::string_view text, const Origin& origin);
  // Replaces a late macro of that name. Any other definition hides it.
  void define_late(LateMacro macro);
  void forget(std::string_view name);
  void warn(const Origin& origin, std::string message);

  const Config& config() const { return config_; }
  // Drops the environment variables that no macro reads.
  Result<Config> finish();

 private:
  struct Statement;

  static Result<Statement> parse_statement(std::string_view line);
  // Unless `is_file`, every line has the origin as it is.
  Result<> read_lines(std::string_view text, Origin origin, bool is_file);
  Result<> run_statement(const Statement& statement, const Origin& origin);
  Result<> run_definition(const Statement& statement, const Origin& origin);
  Result<> run_use(const Statement& statement, const Origin& origin);
  Result<> run_include(const Statement& statement, const Origin& origin);
  Result<> read_text(const std::string& name, const Result<std::string>& text, bool required,
                     const Origin& cause);
  Result<std::string> run_command(std::string_view command) const;
  Result<std::string> cached_command(std::string_view command, const std::string& cache) const;

  Config config_;
  Usage usage_;
  Expander expander_{config_, &usage_};
  bool is_sealed_ = false;
  int depth_ = 0;
  std::size_t bytes_read_ = 0;
};

}  // namespace startd::config

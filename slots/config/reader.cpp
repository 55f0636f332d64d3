#include "slots/config/reader.h"

#include <algorithm>

#include "probes/base/arguments.h"
#include "probes/base/files.h"
#include "slots/config/conditions.h"
#include "slots/config/named_file.h"
#include "slots/config/program_output.h"
#include "slots/config/templates.h"
#include "slots/config/values.h"

namespace startd::config {

// `name words = value`, `name words : value` or `name @=tag`.
struct Reader::Statement {
  enum class Operator { equals, colon, block };

  std::string_view name;
  std::string_view words;
  Operator op = Operator::equals;
  std::string value;

  bool is(std::string_view keyword) const {
    return op == Operator::colon && equals_nocase(name.substr(name.starts_with('@') ? 1 : 0), keyword);
  }
};

namespace {

template <typename T>
Result<T> at(const Origin& origin, Result<T> result) {
  if (result || !origin.is_set()) return result;
  return in_context(origin.describe(), std::move(result));
}

// Leaves `index` at the line that ends the block.
Result<std::string> take_block(const std::vector<Line>& lines, std::size_t& index, const std::string& tag) {
  std::string text;
  const std::string end = "@" + tag;
  while (++index < lines.size()) {
    if (equals_nocase(lines[index].text, end)) return text;
    text += (text.empty() ? "" : "\n") + lines[index].text;
  }
  return fail("no line {} ends this block", excerpt(end));
}

// A branch that is skipped here may be taken on another host, so what it mentions is in use.
void note_words(std::string_view text, Expander& expander) {
  while (!text.empty()) {
    const std::size_t length =
        std::find_if_not(text.begin(), text.end(), is_macro_name_character) - text.begin();
    if (length > 0) expander.note_use(text.substr(0, length));
    text.remove_prefix(std::max<std::size_t>(length, 1));
  }
}

struct IncludeOptions {
  bool required = true;
  bool is_command = false;
  std::string cache;
};

Result<IncludeOptions> parse_include_options(std::string_view text) {
  IncludeOptions options;
  const std::vector<std::string> words = split(text, kWhitespace);
  for (std::size_t i = 0; i < words.size(); ++i) {
    const std::string word = to_lower(words[i]);
    if (word == "ifexist" || word == "ifexists") {
      options.required = false;
    } else if (word == "command" || word == "output") {
      options.is_command = true;
    } else if (word == "into" && options.is_command && i + 1 < words.size()) {
      options.cache = words[++i];
    } else {
      return fail("expected 'include [ifexist] [command [into FILE]] : ...', not {}", excerpt(text));
    }
  }
  return options;
}

}  // namespace

Reader::Reader(Config config) : config_(std::move(config)) { usage_.macros = config_.referenced_; }

Reader::Reader(const Defaults& defaults, const Environment& environment, std::uint64_t random_seed) {
  config_.defaults_ = defaults;
  config_.environment_ = environment;
  config_.random_seed_ = random_seed;
}

Result<Reader::Statement> Reader::parse_statement(std::string_view line) {
  // The name may hold $(MACRO:default), whose colon is no operator.
  const std::string_view before_equals = split_outside_brackets(line, '=').first;
  std::string_view head = split_outside_brackets(before_equals, ':').first;
  if (head.size() == line.size() || head.empty()) return fail("expected NAME = value, not {}", excerpt(line));

  Statement statement;
  statement.value = trim(line.substr(head.size() + 1));
  if (line[head.size()] == ':') {
    statement.op = Statement::Operator::colon;
  } else if (head.ends_with('@')) {
    statement.op = Statement::Operator::block;
    head.remove_suffix(1);
  }
  statement.name = head.substr(0, head.find_first_of(kWhitespace));
  statement.words = trim(head.substr(statement.name.size()));
  return statement;
}

Result<> Reader::read_lines(std::string_view text, Origin origin, bool is_file) {
  std::vector<Line> lines = logical_lines(text);
  Conditions conditions(config_, expander_);
  for (std::size_t i = 0; i < lines.size(); ++i) {
    Line& line = lines[i];
    if (is_file) origin.line = line.number;
    if (line.swallowed_line != 0) {
      warn(origin, fmt::format("a backslash makes line {} part of this value", line.swallowed_line));
    }
    // A leading colon once hid conditionals from older releases.
    if (line.text.starts_with(':')) line.text = trim(line.text.substr(1));
    if (line.text.starts_with('[') && line.text.find('=') == std::string::npos) continue;
    if (TRY(at(origin, conditions.take(line)))) continue;

    Result<Statement> statement = parse_statement(line.text);
    if (statement && statement->op == Statement::Operator::block) {
      statement->value = TRY(at(origin, take_block(lines, i, statement->value)));
    }
    if (conditions.active()) {
      TRY(run_statement(TRY(at(origin, std::move(statement))), origin));
    } else if (statement) {
      note_words(statement->value, expander_);
    }
  }
  const std::optional<int> unclosed = conditions.unclosed();
  if (!unclosed) return {};
  if (is_file) origin.line = *unclosed;
  return at<void>(origin, fail("this 'if' has no 'endif'"));
}

Result<> Reader::read_generated(std::string_view text, const Origin& origin) {
  TRY(at(origin, expander_.spend(text.size())));
  return read_lines(text, origin, false);
}

Result<> Reader::run_statement(const Statement& statement, const Origin& origin) {
  if (statement.is("use")) return run_use(statement, origin);
  if (statement.is("include")) return run_include(statement, origin);
  if (!statement.is("error") && !statement.is("warning")) return run_definition(statement, origin);
  std::string message = printable(TRY(at(origin, expander_.expand(statement.value))));
  if (statement.is("error")) return at<void>(origin, Error{std::move(message)});
  warn(origin, std::move(message));
  return {};
}

Result<> Reader::run_definition(const Statement& statement, const Origin& origin) {
  const std::string name = TRY(at(origin, expander_.expand(statement.name)));
  TRY(define(name, statement.value, origin));
  if (!statement.words.empty()) {
    warn(origin, fmt::format("this line sets {} and ignores {}", name, excerpt(statement.words)));
  } else if (statement.op == Statement::Operator::colon && !equals_nocase(name, "RUNBENCHMARKS")) {
    warn(origin, fmt::format("':' is an old way to set {}; write '='", name));
  }
  return {};
}

Result<> Reader::run_use(const Statement& statement, const Origin& origin) {
  const std::string category = TRY(at(origin, expander_.expand(statement.words)));
  for (const TemplateUse& use : TRY(at(origin, instantiate_templates(category, statement.value)))) {
    Origin inside = origin;
    if (inside.used_template.empty()) inside.used_template = use.name;
    TRY(read_generated(use.text, inside));
  }
  return {};
}

Result<> Reader::run_include(const Statement& statement, const Origin& origin) {
  const IncludeOptions options = TRY(at(origin, parse_include_options(statement.words)));
  std::string source(trim(TRY(at(origin, expander_.expand(statement.value)))));
  if (is_sealed_) return at<void>(origin, fail("this text may not include {}", excerpt(source)));
  if (options.is_command && !source.ends_with('|')) source += '|';
  if (options.cache.empty()) return read_source(source, options.required, origin);
  const std::string cache = TRY(at(origin, expander_.expand(options.cache)));
  return read_text(cache, cached_command(source, cache), options.required, origin);
}

Result<> Reader::read_source(std::string_view source, bool required, const Origin& cause) {
  const std::string name(source);
  if (name.ends_with('|')) return read_text(name, run_command(name), required, cause);
  // Whoever starts us may hand over the root file through a pipe.
  return read_text(name, config_.files_.empty() ? read_file(name, kMaxSourceBytes) : read_named_file(name),
                   required, cause);
}

Result<> Reader::read_sealed(const std::string& text) {
  is_sealed_ = true;
  return read_text("text", text, true, {});
}

Result<> Reader::read_text(const std::string& name, const Result<std::string>& text, bool required,
                           const Origin& cause) {
  if (!text) {
    const Error error = {printable(text.error().message), text.error().code};
    if (required) return at<void>(cause, error);
    if (error.code != ENOENT && error.code != ENOTDIR) warn(cause, error.message);
    return {};
  }
  bytes_read_ += text->size();
  config_.files_.push_back(name);
  if (bytes_read_ > kMaxSourceBytes || config_.files_.size() > kMaxSources) {
    return at<void>(
        cause, fail("the configuration is over {} or {} files", format_size(kMaxSourceBytes), kMaxSources));
  }
  if (depth_ > kMaxIncludeDepth)
    return at<void>(cause, fail("includes are nested more than {} deep", kMaxIncludeDepth));
  if (text->find('\0') != std::string::npos) {
    return fail("{}: this is not plain text; if it was saved as UTF-16, save it as UTF-8", printable(name));
  }
  ++depth_;
  Result<> result = read_lines(*text, {Origin::Kind::file, name}, true);
  --depth_;
  return result;
}

Result<std::string> Reader::run_command(std::string_view command) const {
  command.remove_suffix(1);
  return program_output(TRY(split_arguments(trim(command))), config_.environment_);
}

Result<std::string> Reader::cached_command(std::string_view command, const std::string& cache) const {
  Result<std::string> cached = read_named_file(cache);
  if (cached || cached.error().code != ENOENT) return cached;
  std::string output = TRY(run_command(command));
  TRY(replace_file(cache, output, 0644));
  return output;
}

Result<> Reader::define(std::string_view name, std::string_view text, const Origin& origin) {
  if (!is_macro_name(name))
    return at<void>(origin, fail("{} is not a valid name{}", excerpt(name), typography_hint(name)));
  if (config_.macros_.size() >= kMaxMacros)
    return at<void>(origin, fail("there are over {} macros", kMaxMacros));

  // So that EXECUTE = $(EXECUTE)/a builds on the place that the site expects.
  for (const auto& [folder, place] : kFoldersInLocalDir) {
    if (equals_nocase(name, folder) && config_.is_set("LOCAL_DIR"))
      config_.macros_.try_emplace(std::string(name), Macro{std::string(name), std::string(place)});
  }

  // A list that grows line by line is extended in place, so that its cost stays linear.
  const auto found = config_.macros_.find(name);
  const std::string self = fmt::format("$({})", name);
  const bool appends = found != config_.macros_.end() && &found->second == config_.find_defined(name) &&
                       starts_with_nocase(text, self);
  const std::string added =
      TRY(at(origin, expander_.expand_self(name, text.substr(appends ? self.size() : 0))));

  Macro& macro = config_.macros_.try_emplace(std::string(name), Macro{std::string(name)}).first->second;
  if (!appends) macro.raw.clear();
  macro.raw += added;
  macro.origin = origin;
  if (macro.raw.size() <= kMaxValueBytes) return {};
  return at<void>(origin, fail("a value is longer than {}", format_size(kMaxValueBytes)));
}

void Reader::define_late(LateMacro macro) {
  std::erase_if(config_.late_macros_, [&](const LateMacro& old) { return old.name() == macro.name(); });
  config_.late_macros_.push_back(std::move(macro));
}

void Reader::forget(std::string_view name) { config_.macros_.erase(std::string(name)); }

void Reader::warn(const Origin& origin, std::string message) {
  if (config_.warnings_.size() >= kMaxWarnings) return;
  config_.warnings_.push_back({Finding::Severity::warning, Finding::Kind::other, origin, std::move(message)});
}

Result<Config> Reader::finish() {
  // A macro that cannot be expanded matters only if it is used, and then its user reports it.
  for (const auto& [name, macro] : config_.macros_) {
    if (macro.raw.find('$') == std::string::npos) continue;
    const Result<std::string> value = expander_.expand(macro.raw);
    if (!value && expander_.is_exhausted()) return at(macro.origin, in_context(name, value)).error();
  }
  std::erase_if(config_.environment_,
                [&](const auto& entry) { return !usage_.variables.contains(entry.first); });
  config_.referenced_ = std::move(usage_.macros);
  return std::move(config_);
}

}  // namespace startd::config

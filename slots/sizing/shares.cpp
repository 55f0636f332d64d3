#include "slots/sizing/shares.h"

#include <algorithm>
#include <cmath>
#include <optional>

namespace startd::slots {
namespace {

constexpr double kMinimalShare = 1.0 / 128;

struct ShareItem {
  std::string_view name;  // empty for the share of everything not named
  std::string_view value;
  std::string_view constraint;
};

bool is_name_character(char c) { return is_letter(c) || is_digit(c) || c == '_'; }

// The length of a leading `name =`, or 0.
std::size_t assignment_length(std::string_view text) {
  if (text.empty() || !is_letter(text[0])) return 0;
  const std::size_t name_end = std::ranges::find_if_not(text, is_name_character) - text.begin();
  const std::size_t sign = text.find_first_not_of(" \t", name_end);
  if (sign == std::string_view::npos || text[sign] != '=') return 0;
  const std::string_view rest = text.substr(sign + 1);
  return rest.starts_with('=') || rest.starts_with("?=") || rest.starts_with("!=") ? 0 : sign + 1;
}

// A constraint ends with its line, at a comma outside brackets and quotes, or where the next share begins.
std::size_t constraint_length(std::string_view text) {
  int depth = 0;
  bool is_quoted = false;
  for (std::size_t i = 0; i < text.size(); ++i) {
    const char c = text[i];
    if (c == '"' && (i == 0 || text[i - 1] != '\\')) is_quoted = !is_quoted;
    if (is_quoted) continue;
    if (c == '(' || c == '{' || c == '[') ++depth;
    if (c == ')' || c == '}' || c == ']') --depth;
    if (depth > 0) continue;
    if (c == '\n' || c == ',' || (is_space(c) && assignment_length(text.substr(i + 1)) > 0)) return i;
  }
  return text.size();
}

// White space ends a value only before something that can stand alone, so "8 GB" and "1 / 4" stay whole.
std::size_t value_length(std::string_view text) {
  char last = 0;
  for (std::size_t i = 0; i < text.size(); ++i) {
    const char c = text[i];
    if (c == ',' || c == '\n' || c == ':') return i;
    if (is_space(c)) continue;
    const std::string_view rest = text.substr(i);
    const bool follows_value = i > 0 && is_space(text[i - 1]) && (is_name_character(last) || last == '%');
    if (follows_value && (is_digit(c) || assignment_length(rest) > 0 || starts_with_nocase(rest, "auto") ||
                          starts_with_nocase(rest, "min"))) {
      return i;
    }
    last = c;
  }
  return text.size();
}

std::vector<ShareItem> split_shares(std::string_view text) {
  std::vector<ShareItem> items;
  const auto cut = [&](std::size_t length) {
    const std::string_view piece = text.substr(0, length);
    text.remove_prefix(length);
    return trim(piece);
  };
  for (std::size_t start = 0; (start = text.find_first_not_of(kListSeparators)) != std::string_view::npos;) {
    text.remove_prefix(start);
    ShareItem& item = items.emplace_back();
    if (const std::size_t length = assignment_length(text); length > 0) {
      item.name = cut(length - 1);
      cut(1);
    }
    item.value = cut(value_length(text));
    if (text.starts_with(':')) {
      cut(1);
      item.constraint = cut(constraint_length(text));
    }
  }
  return items;
}

std::optional<double> parse_quantity(std::string_view text) {
  const std::optional<double> number = parse_real(text);
  return number && *number >= 0 && *number <= static_cast<double>(kMaxAmount) ? number : std::nullopt;
}

std::optional<Share> parse_relative_share(std::string_view value) {
  if (equals_nocase(value, "auto") || equals_nocase(value, "automatic")) return Share{};
  if (equals_nocase(value, "min") || equals_nocase(value, "minimal")) {
    return Share{Share::Kind::fraction, kMinimalShare};
  }
  if (value.ends_with('%')) {
    const std::optional<double> percent = parse_quantity(value.substr(0, value.size() - 1));
    if (percent) return Share{Share::Kind::fraction, *percent / 100};
  } else if (const std::size_t slash = value.find('/'); slash != std::string_view::npos) {
    const std::optional<double> above = parse_quantity(value.substr(0, slash));
    const std::optional<double> below = parse_quantity(value.substr(slash + 1));
    if (above && below && *below > 0) return Share{Share::Kind::fraction, *above / *below};
  }
  return std::nullopt;
}

// `unit` is the size in bytes of what a bare number counts, or 0 if the resource is no size.
Result<Share> parse_share(const ShareItem& item, std::int64_t unit, std::vector<std::string>& warnings) {
  if (const std::optional<Share> share = parse_relative_share(item.value)) return *share;
  if (const std::optional<double> number = parse_quantity(item.value))
    return Share{Share::Kind::absolute, *number};
  if (unit > 0) {
    if (const Result<std::int64_t> bytes = parse_size(item.value, unit)) {
      return Share{Share::Kind::absolute, static_cast<double>(*bytes) / static_cast<double>(unit)};
    }
  }
  // Like condor_startd (slot_builder.cpp, 25.7.2), use the number that arithmetic starts with.
  const std::size_t sign = item.value.find_first_of("+-*");
  const std::optional<double> start = parse_quantity(item.value.substr(0, sign));
  if (!start || item.value.find_first_of("%/") != std::string_view::npos) {
    return fail("'{}' is no amount of {}; write a number, a fraction such as 1/4, a percentage or auto",
                item.value, item.name);
  }
  warnings.push_back(
      fmt::format("{}={} is read as {:.12g}; arithmetic here needs $INT()", item.name, item.value, *start));
  return Share{Share::Kind::absolute, *start};
}

class SharesReader {
 public:
  explicit SharesReader(const Inventory& inventory) : inventory_(inventory) {}

  Result<> read(const ShareItem& item) {
    if (item.name.empty()) return read_default(item);
    if (const CustomResource* resource = inventory_.find(item.name)) return read_custom(item, *resource);
    const auto abbreviates = [&](std::string_view word) { return starts_with_nocase(word, item.name); };
    if (abbreviates("cpus")) return read_standard(item, 0, cpus_);
    if (abbreviates("memory") || abbreviates("ram")) return read_standard(item, kMiB, memory_);
    if (abbreviates("swap") || abbreviates("virtualmemory")) return read_standard(item, kKiB, swap_);
    if (abbreviates("disk")) return read_standard(item, kKiB, disk_);
    return read_unknown(item);
  }

  Shares finish() && {
    shares_.cpus = cpus_.value_or(default_);
    shares_.memory = memory_.value_or(default_);
    shares_.disk = disk_.value_or(default_);
    shares_.swap = swap_.value_or(default_);
    for (const CustomResource& resource : inventory_.resources)
      shares_.custom.emplace(resource.name, default_);
    return std::move(shares_);
  }

 private:
  Result<> read_default(const ShareItem& item) {
    const std::optional<Share> share = parse_relative_share(item.value);
    if (!share || share->value > 1) {
      return fail(
          "'{}' is no share of the machine; write a fraction such as 1/4, a percentage, auto, or "
          "amounts such as cpus=2, memory=4G",
          item.value);
    }
    default_ = *share;
    return {};
  }

  Result<> read_standard(const ShareItem& item, std::int64_t unit, std::optional<Share>& share) {
    if (!item.constraint.empty()) return fail("{} takes no constraint after a colon", item.name);
    share = TRY(parse_share(item, unit, shares_.warnings));
    return {};
  }

  Result<> read_custom(const ShareItem& item, const CustomResource& resource) {
    shares_.custom[resource.name] = TRY(parse_share(item, 0, shares_.warnings));
    if (item.constraint.empty()) return {};
    shares_.constraints[resource.name] =
        TRY(in_context(fmt::format("the constraint on {}", item.name), classad::parse_expr(item.constraint)));
    return {};
  }

  // One file may serve machines with and without a resource, so none of it, or a share, is no error.
  Result<> read_unknown(const ShareItem& item) {
    const Share share = TRY(parse_share(item, 0, shares_.warnings));
    if (share.value == 0) return {};
    std::string known = "cpus, memory, disk, swap";
    for (const CustomResource& resource : inventory_.resources) known += ", " + resource.name;
    const std::string message =
        fmt::format("there is no resource named {}; this machine has {}", item.name, known);
    if (share.kind == Share::Kind::absolute) return Error{message};
    shares_.warnings.push_back(message);
    return {};
  }

  const Inventory& inventory_;
  Shares shares_;
  Share default_;
  std::optional<Share> cpus_;
  std::optional<Share> memory_;
  std::optional<Share> disk_;
  std::optional<Share> swap_;
};

}  // namespace

Result<Shares> parse_shares(std::string_view text, const Inventory& inventory) {
  SharesReader reader(inventory);
  for (const ShareItem& item : split_shares(text)) TRY(reader.read(item));
  return std::move(reader).finish();
}

}  // namespace startd::slots

#include "agent/cli/ad_file.h"

#include <unistd.h>

#include "probes/base/files.h"
#include "probes/base/log.h"
#include "slots/classad/ad_text.h"

namespace startd::cli {
namespace {

void warn_of_likely_damage(const classad::Ad& ad, std::string_view origin) {
  if (ad.empty()) log::warning("{}: the ad has no attributes", origin);
  for (const auto& [name, expr] : ad) {
    const classad::Value value = expr.literal().value_or(classad::Value());
    if (value.text() && value.text()->starts_with("/Expr(")) {
      log::warning(R"({}: {} is read as a string; an expression needs its backslashes: "\/Expr(...)\/")",
                   origin, name);
    }
  }
}

}  // namespace

Result<classad::Ad> read_ad_file(const std::string& path) {
  const std::string origin = path == "-" ? "standard input" : path;
  const std::string text = TRY(path == "-" ? in_context(origin, read_all(STDIN_FILENO)) : read_file(path));
  classad::Ad ad = TRY(in_context(origin, classad::parse_ad(text)));
  warn_of_likely_damage(ad, origin);
  return ad;
}

}  // namespace startd::cli

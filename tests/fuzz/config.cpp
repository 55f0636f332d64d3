// Loads the input as a sealed configuration, which can name no file and no command, and then uses it.
#include "slots/config/load.h"
#include "slots/settings/check.h"
#include "slots/settings/disclosure.h"
#include "slots/settings/settings.h"
#include "slots/settings/transforms.h"
#include "tests/fuzz/target.h"

namespace startd::fuzz {

void fuzz_config(std::string_view input) {
  (void)config::decode(input);
  const config::HostFacts host{
      .hardware = config::HardwareFacts{.threads = 16, .cores = 8, .memory_mib = 64000},
      .full_hostname = "node.example.org",
      .is_root = true};
  const Result<config::Config> loaded =
      config::load(host, {.environment = {{"V", "1"}}, .random_seed = 1, .sealed_text = std::string(input)});
  if (!loaded) return;
  require(loaded->files().size() == 1, "a sealed text reads nothing else");

  // Each expansion may use up its whole allowance.
  int left = 8;
  for (const auto& [name, macro] : loaded->macros()) {
    if (macro.origin.is_set() && left-- > 0)
      (void)config::Disclosure(*loaded).check(name, config::Audience::administrator);
  }

  const std::string encoded = loaded->encode();
  require(must(config::decode(encoded)).encode() == encoded, "the daemon gets what the keeper read");
  // These take many times as long as loading, so most inputs go without.
  if (input.starts_with("#check")) config::check(*loaded);
  if (input.starts_with("#compile")) (void)config::compile(*loaded);
  classad::Ad job;
  job.set("A", "$(V)");
  (void)config::apply_transforms(*loaded, job);
}

}  // namespace startd::fuzz

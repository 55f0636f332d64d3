// usage: fuzz-replay FOLDER
//
// Runs each target once on each file in FOLDER/TARGET. Needs no libFuzzer.
#include "probes/base/files.h"
#include "probes/base/log.h"
#include "tests/fuzz/target.h"

int main(int argc, char** argv) {
  using namespace startd;
  using namespace startd::fuzz;
  require(argc == 2, "one folder is named");
  for (const auto& [name, target] : {std::pair{"classad", &fuzz_classad},
                                     {"config", &fuzz_config},
                                     {"containers", &fuzz_containers},
                                     {"credentials", &fuzz_credentials},
                                     {"framing", &fuzz_framing},
                                     {"handshake", &fuzz_handshake},
                                     {"records", &fuzz_records},
                                     {"running", &fuzz_running},
                                     {"transfer", &fuzz_transfer}}) {
    const std::string folder = fmt::format("{}/{}/", argv[1], name);
    for (const std::string& file : must(list_folder(folder))) {
      log::info("{}{}", folder, file);
      target(must(read_file(folder + file)));
    }
  }
}

#include "probes/gpu/survey.h"

#include <dlfcn.h>
#include <unistd.h>

#include <algorithm>
#include <list>

#include "probes/base/text.h"
#include "probes/gpu/driver_process.h"
#include "probes/gpu/gpu_ids.h"
#include "probes/gpu/kernel_files.h"
#include "probes/gpu/nvml.h"

namespace startd::probes {
namespace {

// One GPU, and then its MIG instances.
using Board = std::vector<Gpu>;

// Loading the library does not call it.
bool has_nvidia_driver() {
  if (access(kNvidiaGpusFolder, F_OK) == 0) return true;
  void* library = dlopen(kNvmlLibrary, RTLD_LAZY | RTLD_LOCAL);
  if (library != nullptr) dlclose(library);
  return library != nullptr;
}

// The text of a failure that is the driver's.
Result<std::string> drivers_fault(const Error& error) {
  if (error.code != GpuDriver::kDriversFault) return error;
  return error.message;
}

// Gives NVML's GPUs what only the kernel could tell of them, and adds those that only the kernel knows.
void add_cards(std::vector<Board>& boards, std::vector<Gpu> cards, const std::string& problem) {
  const auto take = [&](Board& board, std::vector<Gpu>::iterator card) {
    for (Gpu& gpu : board) {
      if (gpu.nodes.empty()) gpu.nodes = card->nodes;
      if (!gpu.uuid) gpu.uuid = card->uuid;
      if (!gpu.name) gpu.name = card->name;
      if (!gpu.pci_bus_id) gpu.pci_bus_id = card->pci_bus_id;
    }
    cards.erase(card);
  };
  std::vector<Board*> nameless;
  for (Board& board : boards) {
    const Gpu& gpu = board.front();
    const auto card = std::ranges::find_if(cards, [&](const Gpu& other) {
      return gpu.uuid && other.uuid ? gpu.uuid == other.uuid : gpu.pci_bus_id == other.pci_bus_id;
    });
    if (card != cards.end()) {
      take(board, card);
    } else if (!gpu.uuid) {
      nameless.push_back(&board);
    }
  }
  // Both lists are in the order of the bus.
  if (nameless.size() == cards.size()) {
    for (Board* board : nameless) take(*board, cards.begin());
  }
  for (Gpu& card : cards) {
    card.fault = problem;
    card.is_ours = !problem.empty();
    boards.push_back({std::move(card)});
  }
}

Result<std::vector<Board>> find_boards(GpuDriver& driver, std::string& problem) {
  std::vector<Board> boards;
  const Result<Fields> counted = driver.ask(driver_request("nvml_count"));
  if (!counted) problem = TRY(drivers_fault(counted.error()));
  for (std::int64_t index = 0; counted && index < counted->integer("count").value_or(0); ++index) {
    Result<Board> board = gpus_in(driver.ask(driver_request("nvml_gpu").add_integer("index", index)));
    boards.push_back(board ? *std::move(board) : Board{{.fault = TRY(drivers_fault(board.error()))}});
  }
  add_cards(boards, gpus_in(driver.ask(driver_request("nvidia_cards"))).value_or({}), problem);
  return boards;
}

void take_from_cuda(Gpu& gpu, const Gpu& seen) {
  if (gpu.is_instance()) return;
  if (seen.memory_mib) gpu.memory_mib = seen.memory_mib;
  if (seen.clock_mhz) gpu.clock_mhz = seen.clock_mhz;
  if (seen.compute_units) gpu.compute_units = seen.compute_units;
}

// One bad GPU keeps CUDA from starting on any, unless it is hidden. So each that CUDA has not shown is tried
// alone, as a job would have it. One instance speaks for its board.
Result<> try_cuda(std::vector<Board>& boards, GpuDriver& driver, std::chrono::seconds patience) {
  const auto is_usable = [](const Board& board) {
    return board.back().is_ours && board.back().fault.empty();
  };
  if (std::ranges::none_of(boards, is_usable)) return {};
  const Result<std::vector<Gpu>> all = gpus_in(driver.ask(driver_request("cuda")));
  if (all && all->empty()) return {};
  const std::vector<Gpu> seen = all.value_or({});
  const auto place_of = [&](const Board& board) {
    return std::ranges::find(seen, board.front().uuid, &Gpu::uuid);
  };
  std::ranges::stable_sort(boards, {}, place_of);

  std::list<std::pair<Board*, GpuDriver>> trials;
  for (Board& board : boards) {
    if (const auto place = place_of(board); place != seen.end()) {
      take_from_cuda(board.front(), *place);
    } else if (is_usable(board)) {
      trials
          .emplace_back(std::piecewise_construct, std::tuple(&board),
                        std::tuple(patience, board.back().handle))
          .second.send(driver_request("cuda"));
    }
  }
  for (auto& [board, trial] : trials) {
    Result<std::vector<Gpu>> alone = gpus_in(trial.receive());
    const auto is_other = [&whole = board->front()](const Gpu& gpu) {
      return gpu.uuid && gpu.uuid != whole.uuid;
    };
    if (alone && !alone->empty() && board->size() == 1 && std::ranges::all_of(*alone, is_other))
      alone = Error{"CUDA does not see it", GpuDriver::kDriversFault};
    if (alone && !alone->empty()) take_from_cuda(board->back(), alone->front());
    const std::string fault = alone ? "" : TRY(drivers_fault(alone.error()));
    for (Gpu& gpu : *board) gpu.fault = fault;
  }
  return {};
}

// The first of these variables that is set decides.
void keep_what_we_were_given(std::vector<Gpu>& gpus, bool of_amd,
                             std::initializer_list<const char*> variables) {
  for (const char* name : variables) {
    if (first_environment().contains(name)) return keep_visible(gpus, of_amd, first_environment().at(name));
  }
}

}  // namespace

bool has_gpu_driver() { return has_nvidia_driver() || access(kAmdNodesFolder, F_OK) == 0; }

Result<GpuSurvey> survey_gpus(const CpuSet& cpus, std::chrono::seconds patience, SurveyDepth depth) {
  GpuSurvey survey;
  std::vector<Gpu>& gpus = survey.gpus;
  GpuDriver driver(patience);
  if (depth == SurveyDepth::cards) {
    if (access(kNvidiaGpusFolder, F_OK) == 0) gpus = TRY(gpus_in(driver.ask(driver_request("nvidia_cards"))));
    for (Gpu& gpu : gpus) gpu.is_ours = false;
    return survey;
  }
  if (has_nvidia_driver()) {
    std::vector<Board> boards = TRY(find_boards(driver, survey.problem));
    if (depth == SurveyDepth::tried) TRY(try_cuda(boards, driver, patience));
    for (std::size_t ordinal = 0; ordinal < boards.size(); ++ordinal) {
      for (Gpu& gpu : boards[ordinal]) {
        gpu.ordinal = static_cast<int>(ordinal);
        gpus.push_back(std::move(gpu));
      }
    }
    std::ranges::stable_sort(gpus, {}, [](const Gpu& gpu) { return gpu.is_instance() ? *gpu.uuid : ""; });
    keep_what_we_were_given(gpus, false, {"CUDA_VISIBLE_DEVICES", "GPU_DEVICE_ORDINAL"});
  }
  if (access(kAmdNodesFolder, F_OK) == 0) {
    Result<std::vector<Gpu>> found = gpus_in(driver.ask(driver_request("amd")));
    if (!found) survey.problem = TRY(drivers_fault(found.error()));
    std::ranges::move(std::move(found).value_or({}), std::back_inserter(gpus));
    keep_what_we_were_given(
        gpus, true,
        {"ROCR_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES", "GPU_DEVICE_ORDINAL"});
  }
  name_gpus(gpus);
  for (Gpu& gpu : gpus) {
    if (gpu.pci_bus_id) gpu.near_cpus = cpus_near_device(*gpu.pci_bus_id) & cpus;
  }
  return survey;
}

}  // namespace startd::probes

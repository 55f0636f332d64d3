// The environment variables that tell a job which devices are its own.
#pragma once

#include <string>
#include <utility>
#include <vector>

#include "probes/base/result.h"
#include "slots/sizing/resources.h"

namespace startd::slots {

using Variables = std::vector<std::pair<std::string, std::string>>;

// _CONDOR_Assigned<Resource>, what ENVIRONMENT_FOR_Assigned<Resource> asks for, CUDA_VISIBLE_DEVICES and
// NVIDIA_VISIBLE_DEVICES, and their like for AMD's GPUs. A job without GPUs gets values that hide them all.
Variables device_environment(const Inventory& inventory, const DeviceIds& assigned);
// What differs, as NAME=value, for a job that can open no other GPU: ROCm numbers only those that it can
// open.
std::vector<std::string> variables_if_gpus_are_hidden(const Inventory& inventory, const DeviceIds& assigned);

// Fails if the resource's ENVIRONMENT_FOR_Assigned<Resource> cannot be read.
Result<> check_environment_rule(const CustomResource& resource);

}  // namespace startd::slots

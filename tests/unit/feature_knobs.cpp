// As the program does, before any test reads a configuration.
#include "agent/job/features/list.h"

[[maybe_unused]] static const bool kDeclared =
    (startd::job::declare_feature_knobs(), true);  // NOLINT(cert-err58-cpp)

# The first process of a container is a program of its own, without any library, that the agent carries as data.
# It gets none of the build's flags: sanitizers and stack guards need a library. Elsewhere it is empty, and the
# node runs no containers.
set(program ${CMAKE_CURRENT_BINARY_DIR}/init)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|aarch64)$")
  set(make ${CMAKE_CXX_COMPILER} -std=c++20 -Os -s -static -nostdlib -ffreestanding -fno-exceptions -fno-pie
           -fno-stack-protector -fno-asynchronous-unwind-tables -U_FORTIFY_SOURCE -Wall -Wextra
           -Wl,-z,noexecstack -I${PROJECT_SOURCE_DIR} ${CMAKE_CURRENT_SOURCE_DIR}/main.cpp -o ${program})
else()
  set(make ${CMAKE_COMMAND} -E touch ${program})
endif()
add_custom_command(
  OUTPUT ${CMAKE_CURRENT_BINARY_DIR}/init_bytes.cpp
  COMMAND ${make}
  COMMAND ${CMAKE_COMMAND} -DPROGRAM=${program} -P ${CMAKE_CURRENT_SOURCE_DIR}/embed.cmake
  DEPENDS main.cpp ../init_protocol.h steps.h system_call.h visits.h embed.cmake
  COMMENT "Building the containers' first process"
  VERBATIM)
add_library(container-init STATIC ${CMAKE_CURRENT_BINARY_DIR}/init_bytes.cpp)
# Lint runs before anything is generated.
set_target_properties(container-init PROPERTIES UNITY_BUILD OFF EXPORT_COMPILE_COMMANDS OFF)

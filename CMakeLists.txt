cmake_minimum_required(VERSION 3.20)
project(startd-agent VERSION 0.1.0 LANGUAGES CXX)

option(STARTD_WERROR "Treat warnings as errors" OFF)
option(STARTD_WITH_LIBCPUID "Use libcpuid if it is installed" ON)
option(BUILD_TESTING "Build the unit tests if Catch2 is installed" ON)
# Parsing the standard headers once per batch of sources makes a first build about three times faster.
option(CMAKE_UNITY_BUILD "Compile sources in batches" ON)
set(CMAKE_UNITY_BUILD_BATCH_SIZE 12)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
set(CMAKE_CXX_FLAGS_RELEASE "-O2")
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

include(GNUInstallDirs)
find_package(PkgConfig REQUIRED)
find_package(Threads REQUIRED)
find_package(fmt 8 REQUIRED)
find_package(nlohmann_json 3 REQUIRED)
find_package(OpenSSL 3 REQUIRED COMPONENTS Crypto)
find_path(CLI11_INCLUDE_DIR CLI/CLI.hpp REQUIRED)
pkg_check_modules(hwloc REQUIRED IMPORTED_TARGET hwloc>=2.4)
pkg_check_modules(pcre2 REQUIRED IMPORTED_TARGET libpcre2-8)
pkg_check_modules(systemd REQUIRED IMPORTED_TARGET libsystemd)

add_compile_options(-Wall -Wextra -Wshadow -Wconversion -Wno-sign-conversion -Wno-missing-field-initializers
                    -fstack-protector-strong)
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  # Both misfire inside std::string and std::optional when optimizing.
  add_compile_options(-Wno-restrict -Wno-maybe-uninitialized)
endif()
if(STARTD_WERROR)
  add_compile_options(-Werror)
endif()
add_compile_definitions(_GLIBCXX_ASSERTIONS)
add_link_options(LINKER:--as-needed LINKER:-z,relro)
include_directories(${PROJECT_SOURCE_DIR})

# Makes a library of one folder's sources. They may include only their own headers and those of the
# layers in USES, directly or through another layer; anything else fails the build.
function(add_layer name folder)
  cmake_parse_arguments(PARSE_ARGV 2 layer "" "" "USES;LINKS")
  file(GLOB sources CONFIGURE_DEPENDS ${folder}/*.cpp ${folder}/*.h)
  set(allowed ${folder})
  foreach(used IN LISTS layer_USES)
    get_target_property(folders ${used} LAYER_FOLDERS)
    list(APPEND allowed ${folders})
  endforeach()
  list(REMOVE_DUPLICATES allowed)
  set(check ${PROJECT_SOURCE_DIR}/tests/check_includes.cmake)
  add_custom_command(
    OUTPUT ${name}.includes-checked
    COMMAND ${CMAKE_COMMAND} "-DSOURCES=${sources}" "-DALLOWED=${allowed}" -P ${check}
    COMMAND ${CMAKE_COMMAND} -E touch ${name}.includes-checked
    DEPENDS ${sources} ${check}
    COMMENT "Checking the includes of ${folder}"
    VERBATIM)
  add_library(${name} STATIC ${sources} ${name}.includes-checked)
  set_target_properties(${name} PROPERTIES LAYER_FOLDERS "${allowed}" LINKER_LANGUAGE CXX)
  target_link_libraries(${name} PUBLIC ${layer_USES} fmt::fmt PRIVATE ${layer_LINKS})
endfunction()

add_layer(base probes/base)
add_layer(probes probes USES base LINKS PkgConfig::hwloc ${CMAKE_DL_LIBS})
add_layer(classad slots/classad USES base LINKS PkgConfig::pcre2 nlohmann_json::nlohmann_json)
add_layer(config slots/config USES classad)
add_layer(placement slots/placement USES probes)
add_layer(slots slots USES config placement)
add_layer(policy slots/policy USES slots)
add_layer(launch agent/launch USES probes LINKS PkgConfig::systemd)
add_layer(loop agent/loop USES base LINKS PkgConfig::systemd Threads::Threads)
add_layer(wire agent/pool/wire USES classad LINKS OpenSSL::Crypto)
add_layer(pool agent/pool USES wire loop)
add_layer(job agent/pool/job USES wire)
add_layer(node agent/node USES slots launch)
add_layer(daemon agent/daemon USES node policy pool job LINKS PkgConfig::systemd)
add_layer(cli agent/cli USES daemon LINKS nlohmann_json::nlohmann_json)

target_include_directories(cli SYSTEM PRIVATE ${CLI11_INCLUDE_DIR})
set_source_files_properties(agent/cli/command_line.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
target_compile_definitions(base PRIVATE STARTD_VERSION="${PROJECT_VERSION}")
if(STARTD_WITH_LIBCPUID)
  pkg_check_modules(cpuid IMPORTED_TARGET libcpuid)
  if(cpuid_FOUND)
    target_link_libraries(probes PRIVATE PkgConfig::cpuid)
    target_compile_definitions(probes PRIVATE STARTD_HAVE_LIBCPUID)
  endif()
endif()

add_executable(agent agent/main.cpp)
target_link_libraries(agent PRIVATE cli)
install(TARGETS agent)

if(BUILD_TESTING)
  enable_testing()
  add_subdirectory(tests)
endif()

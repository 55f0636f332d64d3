cmake_minimum_required(VERSION 3.20)
project(startd-agent VERSION 0.2.0 LANGUAGES CXX)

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
find_path(SCITOKENS_INCLUDE_DIR scitokens/scitokens.h REQUIRED)
find_path(CLI11_INCLUDE_DIR CLI/CLI.hpp REQUIRED)
pkg_check_modules(hwloc REQUIRED IMPORTED_TARGET hwloc>=2.4)
pkg_check_modules(pcre2 REQUIRED IMPORTED_TARGET libpcre2-8)
pkg_check_modules(krb5 REQUIRED mit-krb5)
pkg_check_modules(systemd REQUIRED libsystemd)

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
add_link_options(LINKER:--as-needed LINKER:-z,relro LINKER:-z,now)
include_directories(${PROJECT_SOURCE_DIR})

# Makes a library of the sources in these folders. They may include only their own headers and those of the
# layers in USES, directly or through another layer; anything else fails the build, as does a breach of the
# further rules in check_includes.cmake.
function(add_layer name)
  cmake_parse_arguments(PARSE_ARGV 1 layer "" "" "USES;LINKS")
  set(allowed ${layer_UNPARSED_ARGUMENTS})
  list(TRANSFORM allowed APPEND /*.cpp OUTPUT_VARIABLE source_patterns)
  list(TRANSFORM allowed APPEND /*.h OUTPUT_VARIABLE header_patterns)
  file(GLOB sources CONFIGURE_DEPENDS ${source_patterns} ${header_patterns})
  foreach(used IN LISTS layer_USES)
    get_target_property(folders ${used} LAYER_FOLDERS)
    list(APPEND allowed ${folders})
  endforeach()
  list(REMOVE_DUPLICATES allowed)
  set(check ${PROJECT_SOURCE_DIR}/tests/check_includes.cmake)
  add_custom_command(
    OUTPUT ${name}.includes-checked
    COMMAND ${CMAKE_COMMAND} "-DROOT=${PROJECT_SOURCE_DIR}" "-DSOURCES=${sources}" "-DALLOWED=${allowed}"
            -P ${check}
    COMMAND ${CMAKE_COMMAND} -E touch ${name}.includes-checked
    DEPENDS ${sources} ${check}
    COMMENT "Checking the includes of the layer ${name}"
    VERBATIM)
  add_library(${name} STATIC ${sources} ${name}.includes-checked)
  set_target_properties(${name} PROPERTIES LAYER_FOLDERS "${allowed}" LINKER_LANGUAGE CXX)
  target_link_libraries(${name} PUBLIC ${layer_USES} fmt::fmt PRIVATE ${layer_LINKS})
endfunction()

add_layer(base probes/base LINKS ${CMAKE_DL_LIBS})
add_layer(probes probes probes/cpu probes/gpu probes/host USES base
          LINKS PkgConfig::hwloc Threads::Threads ${CMAKE_DL_LIBS})
add_layer(classad slots/classad USES base LINKS PkgConfig::pcre2 nlohmann_json::nlohmann_json)
add_layer(config slots/config USES classad)
add_layer(settings slots/settings USES config)
add_layer(placement slots/placement USES probes)
add_layer(slots slots/sizing slots/carving slots/ads USES settings placement)
add_layer(replay slots/replay USES slots)
add_layer(policy slots/policy USES slots)
add_layer(guard agent/guard USES probes)
add_subdirectory(agent/root/container/init)
add_layer(supervisor agent/root/supervisor agent/root/container USES guard LINKS container-init)
add_layer(loop agent/loop USES base LINKS Threads::Threads)
add_layer(wire agent/pool/wire agent/pool/auth USES classad)
add_layer(pool agent/pool agent/pool/server agent/pool/links USES wire loop)
add_layer(node agent/node USES slots guard)
add_layer(job agent/job agent/job/features agent/job/running agent/job/transfer USES wire node policy)
add_layer(local agent/local USES node)
add_layer(keeper agent/root/keeper USES supervisor local)
add_layer(daemon agent/daemon agent/daemon/claims agent/daemon/control agent/daemon/store
          USES keeper policy pool job)
add_layer(cli agent/cli USES daemon replay LINKS nlohmann_json::nlohmann_json)

# Only their headers: loading these takes longer than all of --dump-ad, so it waits until they are needed.
target_include_directories(wire SYSTEM PRIVATE ${OPENSSL_INCLUDE_DIR} ${krb5_INCLUDE_DIRS} ${SCITOKENS_INCLUDE_DIR})
target_include_directories(guard SYSTEM PRIVATE ${systemd_INCLUDE_DIRS})
target_include_directories(loop SYSTEM PRIVATE ${systemd_INCLUDE_DIRS})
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
if(EXISTS ${PROJECT_SOURCE_DIR}/packaging/CMakeLists.txt)
  add_subdirectory(packaging)
endif()

if(BUILD_TESTING)
  enable_testing()
  add_subdirectory(tests)
endif()

option(STARTD_FUZZ "Build the libFuzzer programs, as tests/fuzz/run does" OFF)

# These files spare the build of the whole daemon.
set(record_store ${PROJECT_SOURCE_DIR}/agent/daemon/store/record_store.cpp
                 ${PROJECT_SOURCE_DIR}/agent/daemon/claims/claim_record.cpp
                 ${PROJECT_SOURCE_DIR}/agent/daemon/store/standing_orders.cpp
                 ${PROJECT_SOURCE_DIR}/agent/cli/clock_text.cpp)

# Keeps the targets compiled, linted and true to their seeds. `ctest -C seeds` adds it to the unit tests.
add_executable(fuzz-replay EXCLUDE_FROM_ALL replay.cpp classad.cpp config.cpp containers.cpp framing.cpp
                                            handshake.cpp records.cpp running.cpp transfer.cpp ${record_store})
target_link_libraries(fuzz-replay PRIVATE policy job supervisor)
add_test(NAME fuzz-seeds CONFIGURATIONS seeds COMMAND fuzz-replay ${CMAKE_CURRENT_SOURCE_DIR}/seeds)

function(add_fuzzer name)
  add_executable(fuzz-${name} EXCLUDE_FROM_ALL entry.cpp ${name}.cpp)
  target_compile_definitions(fuzz-${name} PRIVATE FUZZ_TARGET=fuzz_${name})
  target_link_libraries(fuzz-${name} PRIVATE ${ARGN})
  target_link_options(fuzz-${name} PRIVATE -fsanitize=fuzzer)
endfunction()

if(STARTD_FUZZ)
  add_fuzzer(classad classad)
  add_fuzzer(config settings)
  add_fuzzer(containers job supervisor)
  add_fuzzer(framing wire)
  add_fuzzer(handshake wire)
  add_fuzzer(running job)
  add_fuzzer(transfer job)
  add_fuzzer(records policy job)
  target_sources(fuzz-records PRIVATE ${record_store})
endif()

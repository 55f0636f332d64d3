# Benchmarks are built only on request: cmake --build build --target bench-placement
add_executable(bench-placement EXCLUDE_FROM_ALL placement/main.cpp)
target_link_libraries(bench-placement PRIVATE placement)
add_executable(bench-null-node EXCLUDE_FROM_ALL null_node.cpp)
target_link_libraries(bench-null-node PRIVATE cli)

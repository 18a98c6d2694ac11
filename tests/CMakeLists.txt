find_package(GTest REQUIRED)

file(GLOB_RECURSE unit_tests CONFIGURE_DEPENDS *_test.cc)
add_executable(unit_tests support/harness.cc support/random_program.cc collectives/checks.cc ${unit_tests})
target_link_libraries(unit_tests PRIVATE partita_launch hwy::hwy GTest::gmock GTest::gtest_main
                      ${ONNX_PROTO_LIBRARY})
target_compile_definitions(unit_tests PRIVATE ONNX_NAMESPACE=onnx ONNX_ML=1)
compile_by_folder(unit_tests)
add_test(NAME unit_tests COMMAND unit_tests)

# Started under mpirun by integration/test_collectives.py.
add_executable(mpi_checks collectives/mpi_checks.cc collectives/checks.cc)
target_link_libraries(mpi_checks PRIVATE partita_collectives GTest::gtest)

# The tests' own code is not where their time goes, and builds twice as fast so.
target_compile_options(unit_tests PRIVATE -O0)

add_library(test_kernels MODULE support/kernels/kernels.cc)
add_dependencies(unit_tests test_kernels)
set_source_files_properties(engine/custom_test.cc PROPERTIES COMPILE_DEFINITIONS
  "C_KERNELS=\"$<TARGET_FILE:test_kernels>\";JULIA_KERNELS=\"${CMAKE_CURRENT_SOURCE_DIR}/support/kernels/kernels.jl\"")
set_source_files_properties(released/machine_file_test.cc PROPERTIES COMPILE_DEFINITIONS
  "STORED_FILES=\"${CMAKE_CURRENT_SOURCE_DIR}/released/stored\"")

# Started by integration/test_interfaces.py.
add_executable(library_client support/library_client.cc)
target_link_libraries(library_client PRIVATE partita_shared)

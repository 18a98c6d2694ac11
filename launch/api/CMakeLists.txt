# The shared library behind include/partita/partita.h, and what `cmake --install` installs.
include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

add_library(partita_shared SHARED partita.cc)
set_target_properties(partita_shared PROPERTIES OUTPUT_NAME partita EXPORT_NAME partita
                      VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
target_link_libraries(partita_shared PUBLIC MPI::MPI_CXX PRIVATE partita_launch)
target_link_options(partita_shared PRIVATE LINKER:--exclude-libs,ALL)
target_compile_features(partita_shared INTERFACE cxx_std_17)
target_include_directories(partita_shared PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
                           $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)

set(package ${CMAKE_INSTALL_LIBDIR}/cmake/partita)
write_basic_package_version_file(partita-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(TARGETS partita)
install(TARGETS partita_shared EXPORT partita-targets)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/include/ TYPE INCLUDE)
install(EXPORT partita-targets NAMESPACE partita:: DESTINATION ${package})
install(FILES partita-config.cmake ${CMAKE_CURRENT_BINARY_DIR}/partita-config-version.cmake
        DESTINATION ${package})

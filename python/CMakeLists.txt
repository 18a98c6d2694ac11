find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir OUTPUT_VARIABLE nanobind_ROOT
                OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind CONFIG REQUIRED)

# The build tree holds a package that can be imported: the module, its stub, and links to the source.
set(package ${CMAKE_CURRENT_BINARY_DIR}/partita)
file(MAKE_DIRECTORY ${package})
file(GLOB entries CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/partita partita/*)
foreach(entry ${entries})
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/partita/${entry} ${package}/${entry} SYMBOLIC)
endforeach()

file(GLOB bindings CONFIGURE_DEPENDS bindings/*.cc)
nanobind_add_module(_core NOSTRIP NB_SUPPRESS_WARNINGS NB_DOMAIN partita ${bindings})
compile_by_folder(_core)
target_link_libraries(_core PRIVATE partita_launch)
target_compile_definitions(_core PRIVATE PARTITA_VERSION="${PROJECT_VERSION}")
set_target_properties(_core PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${package})
nanobind_add_stub(partita_python MODULE _core OUTPUT ${package}/_core.pyi PYTHON_PATH ${package}
                  DEPENDS _core)

if(SKBUILD)
  install(TARGETS _core LIBRARY DESTINATION partita)
  install(FILES ${package}/_core.pyi DESTINATION partita)
  install(DIRECTORY ${PROJECT_SOURCE_DIR}/include DESTINATION partita)
  install(TARGETS partita RUNTIME DESTINATION ${SKBUILD_SCRIPTS_DIR})
endif()

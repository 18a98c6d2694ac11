cmake_minimum_required(VERSION 3.22)
project(partita VERSION 0.1.0 LANGUAGES C CXX)

option(PARTITA_TESTS "Build the tests" ON)
option(PARTITA_PYTHON "Build the Python package" OFF)
option(PARTITA_UNITY "Compile each folder as one file, which halves a clean build" ON)
option(PARTITA_WERROR "Treat compiler warnings as errors" OFF)
set(PARTITA_SANITIZE "" CACHE STRING "Sanitizers to build with, as for -fsanitize")

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
set(CMAKE_CXX_FLAGS_RELEASE "-O2")
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

find_program(CCACHE ccache)
if(CCACHE)
  # Without the checkout's path in its keys, the cache serves every checkout.
  set(CMAKE_CXX_COMPILER_LAUNCHER env CCACHE_BASEDIR=${PROJECT_SOURCE_DIR} CCACHE_NOHASHDIR=1 ${CCACHE})
  add_compile_options(-fmacro-prefix-map=${PROJECT_SOURCE_DIR}/=)
endif()

set(MPI_CXX_SKIP_MPICXX ON)
find_package(MPI REQUIRED COMPONENTS CXX)
find_package(OpenMP REQUIRED COMPONENTS CXX)
find_package(Threads REQUIRED)
find_package(Protobuf REQUIRED)
find_package(Eigen3 3.4 REQUIRED NO_MODULE)
find_package(hwy REQUIRED)
find_package(fmt REQUIRED)
find_package(spdlog REQUIRED)
find_package(CLI11 REQUIRED)
find_package(ZLIB REQUIRED)
# Debian's CMake packages of the first two need files that Partita has no use for.
find_library(DNNL_LIBRARY dnnl REQUIRED)
find_library(ONNX_PROTO_LIBRARY onnx_proto REQUIRED)
find_library(XXHASH_LIBRARY xxhash REQUIRED)
find_path(LAPACKE_HEADERS lapacke.h REQUIRED)  # The library is loaded at its first use.

# Integer tensors wrap on overflow, as NumPy's do, and copies move elements of any dtype as
# unsigned integers of their size.
add_compile_options(-fwrapv -fno-strict-aliasing)
add_compile_options(-Wall -Wextra -Wno-missing-field-initializers)
if(PARTITA_WERROR)
  add_compile_options(-Werror)
endif()
if(PARTITA_SANITIZE)
  add_compile_options(-fsanitize=${PARTITA_SANITIZE} -fno-sanitize-recover=all -g1)
  add_link_options(-fsanitize=${PARTITA_SANITIZE})
  # ccache knows only this older name of -fsanitize-ignorelist, and keys on its path as written.
  file(RELATIVE_PATH exceptions ${PROJECT_BINARY_DIR}
       ${PROJECT_SOURCE_DIR}/tests/support/sanitizer_exceptions.txt)
  add_compile_options($<$<CXX_COMPILER_ID:Clang>:-fsanitize-blacklist=${exceptions}>)
endif()
include_directories(${PROJECT_SOURCE_DIR})

# Compiles the files of each folder as one, so names in unnamed namespaces must differ within a
# folder. CMake leaves out the files that have options of their own. The operators' definitions go in
# small batches instead, since they are many and are edited most.
function(compile_by_folder target)
  set_target_properties(${target} PROPERTIES UNITY_BUILD ${PARTITA_UNITY} UNITY_BUILD_MODE GROUP)
  # GCC takes each file for a header.
  target_compile_options(${target} PRIVATE $<$<CXX_COMPILER_ID:GNU>:-Wno-subobject-linkage>)
  get_target_property(sources ${target} SOURCES)
  set(definitions 0)
  foreach(source ${sources})
    get_filename_component(path ${source} ABSOLUTE)
    get_filename_component(folder ${path} DIRECTORY)
    get_filename_component(name ${folder} NAME)
    if(folder STREQUAL "${PROJECT_SOURCE_DIR}/graph/ops")
      math(EXPR batch "${definitions} / 4")
      math(EXPR definitions "${definitions} + 1")
      string(APPEND name ${batch})
    endif()
    set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${name})
  endforeach()
endfunction()

# One library for each folder, made of every source file under it.
function(partita_library folder)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${folder}/*.cc)
  list(FILTER sources EXCLUDE REGEX "/launch/(api/|command/(main|options).cc)")
  add_library(partita_${folder} STATIC ${sources})
  target_link_libraries(partita_${folder} ${ARGN})
  compile_by_folder(partita_${folder})
endfunction()

# Compiles files in, so that the command is one file. In the template, @page_js@ stands for page.js.
function(embed_files template header)
  foreach(file ${ARGN})
    get_filename_component(name ${file} NAME)
    string(MAKE_C_IDENTIFIER ${name} variable)
    file(READ ${file} ${variable})
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${file})
  endforeach()
  configure_file(${template} generated/${header} @ONLY)
endfunction()

partita_library(tensor PUBLIC fmt::fmt)
partita_library(graph PUBLIC partita_tensor)

partita_library(proto PUBLIC partita_graph protobuf::libprotobuf)
file(GLOB schemas CONFIGURE_DEPENDS proto/*.proto)
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/generated)
protobuf_generate(TARGET partita_proto PROTOS ${schemas} IMPORT_DIRS ${PROJECT_SOURCE_DIR}
                  PROTOC_OUT_DIR ${PROJECT_BINARY_DIR}/generated)
target_include_directories(partita_proto SYSTEM PUBLIC ${PROJECT_BINARY_DIR}/generated)

partita_library(formats PUBLIC partita_proto PRIVATE ${ONNX_PROTO_LIBRARY})
target_compile_definitions(partita_formats PRIVATE ONNX_NAMESPACE=onnx ONNX_ML=1)

partita_library(collectives PUBLIC partita_tensor PRIVATE MPI::MPI_CXX Threads::Threads)

partita_library(planner PUBLIC partita_formats partita_collectives)
file(GLOB page CONFIGURE_DEPENDS planner/show/page/*.css planner/show/page/*.js)
embed_files(planner/show/page/page_template.h.in planner/show/page_template.h ${page})

partita_library(engine PUBLIC partita_collectives partita_proto spdlog::spdlog
                PRIVATE Eigen3::Eigen hwy::hwy hwy::hwy_contrib ${DNNL_LIBRARY} OpenMP::OpenMP_CXX
                ${CMAKE_DL_LIBS})
target_include_directories(partita_engine SYSTEM PRIVATE ${LAPACKE_HEADERS})
embed_files(engine/custom/bridge.h.in engine/custom/bridge.h engine/custom/bridge.jl)
partita_library(launch PUBLIC partita_planner partita_engine PRIVATE ZLIB::ZLIB ${XXHASH_LIBRARY})

target_compile_options(partita_planner PRIVATE -fopenmp-simd)
# Highway compiles the kernels for AVX-512, AVX2 and plain x86, or for NEON.
target_compile_definitions(partita_engine PUBLIC
  "HWY_DISABLED_TARGETS=(HWY_SSSE3|HWY_SSE4|HWY_AVX3_DL|HWY_SVE|HWY_SVE2|HWY_SVE_256|HWY_SVE2_128)")
if(PARTITA_SANITIZE MATCHES address AND CMAKE_CXX_COMPILER_ID STREQUAL Clang)
  # Its frames are otherwise aligned to 32 bytes, and a call that passes AVX-512's vectors crashes.
  target_compile_options(partita_engine PRIVATE "SHELL:-mllvm -asan-realign-stack=64")
endif()

# Loops that the compiler is to vectorise.
file(GLOB_RECURSE kernels CONFIGURE_DEPENDS engine/kernels/*.cc)
set_source_files_properties(${kernels} tensor/view.cc tensor/reduction.cc PROPERTIES
  COMPILE_OPTIONS "$<$<CONFIG:Release>:-O3>;-fno-math-errno;-fno-trapping-math")

add_executable(partita launch/command/main.cc launch/command/options.cc)
target_link_libraries(partita PRIVATE partita_launch CLI11::CLI11)
target_compile_definitions(partita PRIVATE PARTITA_VERSION="${PROJECT_VERSION}")

if(NOT SKBUILD)
  add_subdirectory(launch/api)
endif()

# What scripts/bench measures the machine's limits with.
add_executable(machine_limits EXCLUDE_FROM_ALL scripts/benchmarks/peers/limits.cc)
target_compile_options(machine_limits PRIVATE -march=native -ffp-contract=fast)
target_link_libraries(machine_limits PRIVATE Threads::Threads)

if(PARTITA_PYTHON)
  add_subdirectory(python)
endif()

if(PARTITA_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()

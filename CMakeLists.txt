cmake_minimum_required(VERSION 3.21)
project(gridproj LANGUAGES C CXX)

option(GRIDPROJ_WERROR "Treat compiler warnings as errors" OFF)
set(GRIDPROJ_SANITIZE "" CACHE STRING "For -fsanitize, such as address,undefined or thread")
set(GRIDPROJ_SIMD "" CACHE STRING "Compile only this build, beside the portable one")

if(NOT CMAKE_CXX_COMPILER_ID MATCHES "GNU|Clang")
  message(FATAL_ERROR "gridproj needs GCC 12+ or Clang 16+. On Windows, set CMAKE_GENERATOR_TOOLSET=ClangCL.")
endif()

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_INTERPROCEDURAL_OPTIMIZATION OFF)

find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)
find_package(pybind11 CONFIG REQUIRED)
find_package(Threads REQUIRED)
execute_process(
  COMMAND "${Python_EXECUTABLE}" -m cmeel cmake
  OUTPUT_VARIABLE eigen_prefix OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
unset(Eigen3_DIR CACHE)  # each isolated build has its own copy
find_package(Eigen3 CONFIG REQUIRED PATHS "${eigen_prefix}" NO_DEFAULT_PATH)

set(flags -O3 -fno-math-errno -ffp-contract=fast -Wall -Wextra -Wno-psabi)
if(GRIDPROJ_WERROR)
  list(APPEND flags -Werror)
endif()
if(GRIDPROJ_SANITIZE)
  list(APPEND flags -O1 -g1 -fsanitize=${GRIDPROJ_SANITIZE} -fno-sanitize-recover=all)
  add_link_options(-fsanitize=${GRIDPROJ_SANITIZE})
endif()

# One extension module for each instruction set; gridproj/_core.py picks among them.
set(builds generic)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64" AND NOT CMAKE_OSX_ARCHITECTURES MATCHES "arm64")
  list(APPEND builds avx2 avx512)
  set(flags_avx2 -mavx2 -mfma -mbmi -mbmi2 -mpopcnt)
  set(flags_avx512 ${flags_avx2} -mavx512f -mavx512bw -mavx512dq -mavx512vl)
endif()
if(GRIDPROJ_SIMD)
  set(builds generic ${GRIDPROJ_SIMD})
  list(REMOVE_DUPLICATES builds)
endif()

file(GLOB sources CONFIGURE_DEPENDS cpp/*/*.cpp)
file(GLOB bindings cpp/bindings/*.cpp)
set_source_files_properties(${bindings} PROPERTIES UNITY_GROUP bindings)  # pybind11 is slow to compile
foreach(build IN LISTS builds)
  set(options ${flags} ${flags_${build}})
  if(MSVC)
    list(TRANSFORM options PREPEND "/clang:")
  endif()
  pybind11_add_module(_core_${build} ${sources})
  set_target_properties(_core_${build} PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
  target_include_directories(_core_${build} PRIVATE cpp)
  target_compile_definitions(_core_${build} PRIVATE EIGEN_MPL2_ONLY GRIDPROJ_MODULE=_core_${build})
  target_link_libraries(_core_${build} PRIVATE Eigen3::Eigen Threads::Threads)
  target_compile_options(_core_${build} PRIVATE ${options})
  install(TARGETS _core_${build} LIBRARY DESTINATION gridproj)
endforeach()

add_custom_command(
  OUTPUT _loops.c
  COMMAND Python::Interpreter -m cython -3 "${CMAKE_SOURCE_DIR}/src/gridproj/_loops.pyx" -o _loops.c
  DEPENDS src/gridproj/_loops.pyx)
Python_add_library(_loops MODULE _loops.c WITH_SOABI)
install(TARGETS _loops LIBRARY DESTINATION gridproj)

# A ready-made model is a folder. Of those for research, this wheel has only the recipes.
install(DIRECTORY models/ DESTINATION gridproj/models PATTERN research EXCLUDE)
install(DIRECTORY models/research/ DESTINATION gridproj/models FILES_MATCHING PATTERN recipe.toml)

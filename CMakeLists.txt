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

# Each module is compiled as two files, since reading the headers again for each took half the time.
# So no two files may define the same name, even in an unnamed namespace.
file(GLOB sources CONFIGURE_DEPENDS cpp/*/*.cpp)
file(GLOB bindings cpp/bindings/*.cpp)
list(REMOVE_ITEM sources ${bindings})
foreach(build IN LISTS builds)
  set(options ${flags} ${flags_${build}})
  set(for_size -Os)  # for the bindings, which have no hot loop and are slow to compile
  if(MSVC)
    list(TRANSFORM options PREPEND "/clang:")
    set(for_size /clang:-Os)
  endif()
  add_library(core_${build} OBJECT ${sources})
  target_include_directories(core_${build} PUBLIC cpp)
  target_compile_definitions(core_${build} PUBLIC EIGEN_MPL2_ONLY GRIDPROJ_MODULE=_core_${build})
  target_link_libraries(core_${build} PUBLIC Eigen3::Eigen Threads::Threads)
  target_compile_options(core_${build} PRIVATE ${options})
  pybind11_add_module(_core_${build} ${bindings})
  target_link_libraries(_core_${build} PRIVATE core_${build})
  target_compile_options(_core_${build} PRIVATE ${options} ${for_size})
  set_target_properties(core_${build} _core_${build} PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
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

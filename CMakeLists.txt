cmake_minimum_required(VERSION 3.24)
project(chainerx LANGUAGES CXX)

option(CHAINERX_PYTHON "Build the Python extension" ON)
option(CHAINERX_WERROR "Treat warnings as errors" OFF)
option(CHAINERX_SANITIZE "Build with AddressSanitizer and UBSan" OFF)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")

# Integer arrays wrap, as in NumPy. Neither maths flag changes a result; they let loops vectorize.
add_compile_options(-Wall -Wextra -fwrapv -fno-math-errno -fno-trapping-math)
# Clang would pass a vector of doubles to a function of floats, bit for bit.
add_compile_options(-fno-lax-vector-conversions)
if(CHAINERX_WERROR)
  add_compile_options(-Werror)
endif()
set(LOOP_OPTIMIZATION -O3)
if(CHAINERX_SANITIZE)
  set(CMAKE_CXX_FLAGS_RELEASE -O1)
  set(LOOP_OPTIMIZATION -O1)
  add_compile_options(-fsanitize=address,undefined -fno-sanitize-recover=undefined -fno-omit-frame-pointer -g1)
  add_link_options(-fsanitize=address,undefined)
endif()

set(SOURCE ${CMAKE_CURRENT_SOURCE_DIR}/chainerx_cc)
include_directories(${SOURCE})
find_package(Threads REQUIRED)

file(GLOB CORE_SOURCES CONFIGURE_DEPENDS
  ${SOURCE}/base/*.cc ${SOURCE}/array/*.cc ${SOURCE}/kernels/*.cc ${SOURCE}/autograd/*.cc ${SOURCE}/ops/*.cc
  ${SOURCE}/replay/*.cc)
add_library(core OBJECT ${CORE_SOURCES})
# Parsing these is much of the time that a short file takes.
set(STANDARD_HEADERS <algorithm> <atomic> <cmath> <functional> <map> <memory> <mutex> <optional> <ostream> <span> <string>
  <unordered_map> <variant> <vector>)
target_precompile_headers(core PRIVATE ${STANDARD_HEADERS})
add_library(chainerx INTERFACE)
target_link_libraries(chainerx INTERFACE "$<FILTER:$<TARGET_OBJECTS:core>,EXCLUDE,cmake_pch>")

# The loops in kernels/simd are built once for each instruction set, and chosen at run time. The plainest is linked
# first, so that its copy of any shared inline function is the one that is kept.
file(GLOB SIMD_SOURCES CONFIGURE_DEPENDS ${SOURCE}/kernels/simd/*.cc)
# GCC interleaves independent chains of operations only if asked, and these loops wait on long ones.
set_source_files_properties(${SOURCE}/kernels/simd/elementwise.cc ${SOURCE}/kernels/simd/host_routines.cc
  ${SOURCE}/kernels/simd/recurrent.cc
  PROPERTIES COMPILE_OPTIONS "$<$<CXX_COMPILER_ID:GNU>:-fschedule-insns;-fsched-pressure>")
function(add_instruction_set name)
  add_library(${name} OBJECT ${SIMD_SOURCES})
  target_compile_options(${name} PRIVATE ${LOOP_OPTIMIZATION} -ffp-contract=fast -Wno-psabi ${ARGN})
  target_link_libraries(chainerx INTERFACE $<TARGET_OBJECTS:${name}>)
  add_dependencies(chainerx ${name})
endfunction()
add_instruction_set(portable)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  add_instruction_set(avx2 -mavx2 -mfma -mf16c)
  add_instruction_set(avx512 -mavx512f -mavx512vl -mavx512bw -mavx512dq -mfma -mf16c -mprefer-vector-width=512)
endif()
add_dependencies(chainerx core)
target_link_libraries(chainerx INTERFACE Threads::Threads ${CMAKE_DL_LIBS})

add_executable(train_mlp EXCLUDE_FROM_ALL examples/cpp/train_mlp.cc)
target_link_libraries(train_mlp PRIVATE chainerx)
add_executable(compare_kernels EXCLUDE_FROM_ALL tests/chainerx_cc/compare_kernels.cc)
target_link_libraries(compare_kernels PRIVATE chainerx)

if(CHAINERX_PYTHON)
  find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
  find_package(pybind11 CONFIG REQUIRED)
  file(GLOB BINDING_SOURCES CONFIGURE_DEPENDS ${SOURCE}/bindings/*.cc ${SOURCE}/front/*.cc)
  pybind11_add_module(_core NO_EXTRAS ${BINDING_SOURCES})
  target_precompile_headers(_core PRIVATE <pybind11/pybind11.h> <pybind11/numpy.h> <pybind11/stl.h> ${STANDARD_HEADERS})
  # pybind11 emits the same large helpers in every file that includes it.
  set_target_properties(_core PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 7)
  target_link_libraries(_core PRIVATE chainerx)
  if(CMAKE_SYSTEM_NAME STREQUAL "Linux")
    target_link_options(_core PRIVATE LINKER:--wrap=__gxx_personality_v0)  # See bindings/shutdown.cc.
  endif()
endif()

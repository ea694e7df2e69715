cmake_minimum_required(VERSION 3.25)
project(spoolprof VERSION 1.0.0 LANGUAGES C)

option(SP_WERROR "Treat warnings as errors" OFF)
option(SP_STATIC_RECORDER "Link sp-rec statically" OFF)
option(SP_RECORDER_ONLY "Build only sp-rec and its agent, which need only libc and zlib" OFF)
option(SP_TESTS "Build the unit tests, which need cmocka" OFF)
set(SP_SANITIZE "" CACHE STRING "The argument of -fsanitize=, such as address,undefined")

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE RelWithDebInfo CACHE STRING "The build type" FORCE)
endif()
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_EXTENSIONS ON)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

include(GNUInstallDirs)
find_package(Threads REQUIRED)
find_package(ZLIB 1.2.9 REQUIRED)
include(CheckSourceCompiles)
check_source_compiles(C "#include <linux/perf_event.h>
                         int main(void) { return (struct perf_event_attr){0}.build_id; }"
                      SP_KERNEL_HEADERS_SUFFICE)
if(NOT SP_KERNEL_HEADERS_SUFFICE)
  unset(SP_KERNEL_HEADERS_SUFFICE CACHE)
  message(FATAL_ERROR "The kernel headers (linux-libc-dev) must be those of Linux 5.12 or later. "
                      "The programs then also run on older kernels.")
endif()
if(NOT SP_RECORDER_ONLY)
  find_package(PkgConfig REQUIRED)
  foreach(requirement libdw>=0.165 libelf>=0.165 sqlite3>=3.34 jansson>=2.11 libzstd>=1.3
                      liblzma>=5.0 libdeflate>=1.0 capstone>=4.0 libpcre2-8>=10.30 ncursesw>=6.0)
    string(REGEX REPLACE ">=.*" "" library ${requirement})
    pkg_check_modules(${library} REQUIRED IMPORTED_TARGET ${requirement})
  endforeach()
  find_library(SP_LIBIBERTY iberty REQUIRED)
  find_package(zydis 4.0 REQUIRED)
endif()

include_directories(${PROJECT_SOURCE_DIR})
add_compile_definitions(_GNU_SOURCE _FILE_OFFSET_BITS=64 SP_VERSION="${PROJECT_VERSION}")
add_compile_options(-Wall -Wextra -Wshadow -Wformat=2 -Wstrict-prototypes -Wmissing-prototypes
                    -ffunction-sections -fdata-sections $<$<BOOL:${SP_WERROR}>:-Werror>)
add_link_options(LINKER:--gc-sections LINKER:--as-needed LINKER:--build-id)

# Every target but the agent, which runs inside other people's programs, links this.
add_library(sp_sanitizers INTERFACE)
if(SP_SANITIZE)
  target_compile_options(sp_sanitizers INTERFACE -fsanitize=${SP_SANITIZE} -fno-sanitize-recover=all)
  target_compile_options(sp_sanitizers INTERFACE -UNDEBUG) # the assertions run here too
  target_link_options(sp_sanitizers INTERFACE -fsanitize=${SP_SANITIZE})
endif()

# sp_library(NAME [FOLDER dir] [LINKS target...]): a static library of the folder's C files.
function(sp_library name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "FOLDER;LINKS")
  if(NOT arg_FOLDER)
    set(arg_FOLDER ${CMAKE_CURRENT_SOURCE_DIR})
  endif()
  list(TRANSFORM arg_FOLDER APPEND "/*.c" OUTPUT_VARIABLE patterns)
  file(GLOB sources CONFIGURE_DEPENDS ${patterns})
  list(FILTER sources EXCLUDE REGEX "/main\\.c$")
  add_library(${name} STATIC ${sources})
  # The programs and the shared libraries link the same objects.
  set_target_properties(${name} PROPERTIES POSITION_INDEPENDENT_CODE ON)
  target_link_libraries(${name} PUBLIC sp_sanitizers ${arg_LINKS})
endfunction()

# sp_embed(TARGET SOURCE FILE...): SOURCE includes each FILE with SP_EMBED (formats/base/embed.h).
function(sp_embed target source)
  set_property(SOURCE ${source} APPEND PROPERTY OBJECT_DEPENDS ${ARGN})
  target_compile_definitions(${target} PRIVATE SP_SOURCE_DIR="${PROJECT_SOURCE_DIR}"
                                               SP_BINARY_DIR="${PROJECT_BINARY_DIR}")
endfunction()

include(cmake/library.cmake)

add_subdirectory(formats)
add_subdirectory(recorder)
if(NOT SP_RECORDER_ONLY)
  add_subdirectory(schema)
  add_subdirectory(analyze)
  if(SP_TESTS)
    enable_testing()
    add_subdirectory(tests)
  endif()
endif()

include(cmake/packaging.cmake)

# `cmake -P run.cmake` builds and runs it. By hand: cmake -B build, cmake --build build, then build/reproducer [DEVICE]
cmake_minimum_required(VERSION 3.13)
project(reproducer C)

set(CMAKE_C_STANDARD 99)
find_package(OpenCL REQUIRED)
file(GLOB support RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}" support/*.c)

add_executable(reproducer main.c ${support})
target_link_libraries(reproducer PRIVATE OpenCL::OpenCL $<$<BOOL:${UNIX}>:m>)
# The expression keeps Visual Studio from adding a folder for each configuration.
set_target_properties(reproducer PROPERTIES RUNTIME_OUTPUT_DIRECTORY "$<1:${CMAKE_CURRENT_BINARY_DIR}>")

# The program finds its data files through this. A header keeps every character of the name, as an option would not.
file(WRITE "${CMAKE_CURRENT_BINARY_DIR}/folder.h" "#define FOLDER \"${CMAKE_CURRENT_SOURCE_DIR}\"\n")
target_include_directories(reproducer PRIVATE "${CMAKE_CURRENT_BINARY_DIR}")
target_compile_definitions(reproducer PRIVATE HAS_FOLDER_H)

# A CPU driver runs kernels on the main thread too, so that gets as much stack as on Linux.
if(MSVC)
    target_compile_definitions(reproducer PRIVATE _CRT_SECURE_NO_WARNINGS)
    target_compile_options(reproducer PRIVATE /utf-8 /bigobj)
    target_link_options(reproducer PRIVATE /STACK:8388608)
elseif(MINGW)
    target_link_options(reproducer PRIVATE LINKER:--stack,8388608)
endif()

enable_testing()
add_test(NAME reproducer COMMAND reproducer)

# cmake -B build && cmake --build build && build/reproducer [DEVICE]
cmake_minimum_required(VERSION 3.13)
project(reproducer C)

set(CMAKE_C_STANDARD 99)
find_package(OpenCL REQUIRED)
file(GLOB support support/*.c)

add_executable(reproducer main.c ${support})
target_compile_definitions(reproducer PRIVATE FOLDER="${CMAKE_CURRENT_SOURCE_DIR}")
target_link_libraries(reproducer PRIVATE OpenCL::OpenCL $<$<BOOL:${UNIX}>:m>)

enable_testing()
add_test(NAME reproducer COMMAND reproducer)

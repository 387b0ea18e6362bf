# `cmake -P run.cmake` fails when the bug shows. `cmake -DDEVICE=nvidia -P run.cmake` chooses a device.
# `-DBENCHMARK=ON` also times the launches.
# It takes the same words in every shell. CMAKE_PREFIX_PATH in the environment can name the folder of an OpenCL SDK.
cmake_minimum_required(VERSION 3.13)
set(folder "${CMAKE_CURRENT_LIST_DIR}")

function(run_step what)
    execute_process(COMMAND ${ARGN} WORKING_DIRECTORY "${folder}" RESULT_VARIABLE status)
    if(NOT status EQUAL 0)
        message(FATAL_ERROR "${what} ended with ${status}")
    endif()
endfunction()

run_step("Finding a C compiler and OpenCL" "${CMAKE_COMMAND}" -S . -B build)
run_step("The build" "${CMAKE_COMMAND}" --build build)
if(BENCHMARK)
    set(timing --benchmark)
endif()
if(NOT ONLY_BUILD)
    run_step("The program" "${folder}/build/reproducer" ${timing} ${DEVICE})
endif()

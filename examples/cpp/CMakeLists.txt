cmake_minimum_required(VERSION 3.21)
project(cpp LANGUAGES CXX)

set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_EXTENSIONS OFF)
set(MPI_CXX_SKIP_MPICXX ON)

find_package(sa2a REQUIRED)
find_package(MPI REQUIRED) # only for sa2a/mpi.h

add_executable(cpp main.cpp)
target_link_libraries(cpp PRIVATE sa2a::sa2a MPI::MPI_CXX)
target_compile_options(cpp PRIVATE -Wall -Wextra -Wpedantic -Wshadow -Werror)
# Otherwise these would be system headers, whose warnings the compiler hides.
set_target_properties(cpp PROPERTIES NO_SYSTEM_FROM_IMPORTED ON)

cmake_minimum_required(VERSION 3.21)
project(halo LANGUAGES C)

find_package(sa2a REQUIRED)
find_package(MPI REQUIRED) # -DMPI_C_COMPILER=mpicc.mpich chooses one among several

add_executable(halo main.c)
target_link_libraries(halo PRIVATE sa2a::sa2a MPI::MPI_C)

add_library(sa2a_mtx STATIC mtx/header.c mtx/mtx.c mtx/scanner.c)
target_include_directories(sa2a_mtx PUBLIC mtx)

add_library(sa2a_example_common STATIC
  common/cli.c common/collective.c common/fail.c common/job.c common/launcher.c)
target_include_directories(sa2a_example_common PUBLIC common)
target_link_libraries(sa2a_example_common PUBLIC sa2a::sa2a PRIVATE Threads::Threads)

add_executable(sa2a-bfs bfs/main.c)
target_link_libraries(sa2a-bfs PRIVATE sa2a_example_common sa2a_mtx)

add_executable(sa2a-wordcount
  wordcount/encoding.c wordcount/main.c wordcount/options.c wordcount/ranking.c wordcount/reader.c
  wordcount/report.c wordcount/share.c wordcount/shuffle.c wordcount/split.c wordcount/table.c)
target_link_libraries(sa2a-wordcount PRIVATE sa2a_example_common)

add_executable(sa2a-spmv
  spmv/block.c spmv/halo.c spmv/main.c spmv/options.c spmv/report.c spmv/serial.c)
target_link_libraries(sa2a-spmv PRIVATE sa2a_example_common sa2a_mtx m)

if(SA2A_NVCC_FOUND)
  add_subdirectory(partition)
endif()

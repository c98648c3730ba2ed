add_library(sa2a_mtx STATIC mtx/header.c mtx/mtx.c mtx/scanner.c)
target_include_directories(sa2a_mtx PUBLIC mtx)

/* Points UCX's imports of a function at another. It touches no other library and no code. */
#ifndef SA2A_COMM_UCX_IMPORTS_H
#define SA2A_COMM_UCX_IMPORTS_H

#define SA2A_UCX_REDIRECT(name, function) sa2a_ucx_redirect(#name, (void (*)(void))(function))

/* Follows loading UCX. Where the system refuses, the import stays as it was. */
void sa2a_ucx_redirect(const char *name, void (*function)(void));

#endif

#ifndef PLUGIN_H
#define PLUGIN_H

/* Opens and closes a communicator, and says on what. Returns an exit status. */
int plugin_run(void);

#endif

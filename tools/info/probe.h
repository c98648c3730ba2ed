/* Finds out what works on this machine by sending data through it. */
#ifndef INFO_PROBE_H
#define INFO_PROBE_H

enum { PROBE_ALL_GPUS = -1 };

/* Each prints a line for each thing that it tries: that it works, or why not. */
void probe_transports(void);
void probe_devices(int gpu);

#endif

/* What differs between operating systems. posix.c and windows.c each give all of it, on their own system. */
#ifndef CLREPLAY_SYSTEM_H
#define CLREPLAY_SYSTEM_H

#include <stdbool.h>
#include <stdio.h>

/* From then on, a crash leads to `report_and_exit`, and an exit to `report_early_exit`. */
void catch_crashes(void);
void catch_exits(void);
/* Unless it is called again within this time, `report_hang` follows. */
void restart_timeout(unsigned seconds);
/* These two take no lock and run no exit handler, so a crashed process can use them. */
void print_unbuffered(const char *text);
void exit_now(int code);
/* This program's file, with slashes. */
const char *own_path(const char *first_argument);
FILE *open_to_read(const char *path);
/* As `fseek`, for files of any size. It gives the new position, or -1. */
long long seek(FILE *file, long long offset, int origin);

/* From run.c. Each says what has become of the current call, and ends the program. */
void report_and_exit(const char *what);
void report_hang(void);
void report_early_exit(void);

#endif

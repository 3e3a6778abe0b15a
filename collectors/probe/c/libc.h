// All that the probe asks of the C library. Each is weak, so that a program starts
// whichever library it has.
#pragma once

#include "rank.h"

#include <dlfcn.h>
#include <link.h>

#pragma weak dlerror
#pragma weak dlopen
#pragma weak dlsym
#pragma weak dl_iterate_phdr
#pragma weak __errno_location
#pragma weak program_invocation_name

#define WEAK __attribute__((weak))

extern char **environ WEAK;
int on_exit(void (*handler)(int, void *), void *argument) WEAK;
int __cxa_atexit(void (*handler)(void *), void *argument, void *object) WEAK;
int __register_atfork(void (*prepare)(void), void (*parent)(void), void (*child)(void), void *object) WEAK;
int fcloseall(void) WEAK;
int fflush(void *stream) WEAK;
const char *gnu_get_libc_version(void) WEAK;

// lookup.c

struct found {
	void *address;
	const char *object; // its path
};

__attribute__((visibility("hidden"))) struct found look_up(const char *name, bool after_probe);

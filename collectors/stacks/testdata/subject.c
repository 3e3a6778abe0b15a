/* A process to take stacks of. Its argument says what it does. It prints "ready"
   once it is about to, and ends when its stdin closes. */
#define _GNU_SOURCE
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/prctl.h>
#include <time.h>
#include <unistd.h>

#define FRAME __attribute__((noinline, noipa))

static volatile long sink, received;

static void ready(void) { dprintf(1, "ready\n"); }

FRAME void spin(void) {
    ready();
    while (sink != -1) sink++; /* so that the compiler keeps what follows a call of it */
}

FRAME void tell_time(void) { /* mostly in the vDSO, and now and then in the PLT */
    struct timespec now;
    ready();
    for (;;) clock_gettime(CLOCK_MONOTONIC, &now);
}

FRAME void give_way(void) { /* as MPI waits on an oversubscribed node */
    ready();
    for (;;) sched_yield();
}

FRAME void recurse(int depth) {
    if (depth == 0) spin();
    else recurse(depth - 1);
    sink++;
}

FRAME void recurse_and_return(int depth) {
    if (depth > 0) recurse_and_return(depth - 1);
    sink++;
}

FRAME void large_frame(void) {
    volatile char array[1 << 20] __attribute__((aligned(64)));
    array[sink] = 1;
    spin();
    sink += array[1];
}

FRAME void handler(int signal) {
    spin();
    sink += signal;
}

FRAME void fault(void (*on_fault)(int)) {
    static char other_stack[1 << 16];
    sigaltstack(&(stack_t){.ss_sp = other_stack, .ss_size = sizeof other_stack}, NULL);
    sigaction(SIGSEGV, &(struct sigaction){.sa_handler = on_fault, .sa_flags = SA_ONSTACK}, NULL);
    *(volatile int *)sink = 1;
    sink++;
}

FRAME void await_events(void) {
    struct epoll_event event;
    int poller = epoll_create1(0);
    ready();
    sink += epoll_wait(poller, &event, 1, 600000);
}

/* Its frame has no fixed size, and is full of what earlier calls left there. */
FRAME void variable_frame(int size) {
    recurse_and_return(40);
    volatile char array[size];
    array[0] = 1;
    await_events();
    sink += array[0];
}

/* As a crash handler that waits for a debugger. No call instruction leads here. */
FRAME void sleeping_handler(int signal) {
    ready();
    sink += pause() + signal;
}

/* Writes of 8 MiB to stdout, which a stop would cut short. */
FRAME void write_much(void) {
    enum { SIZE = 8 << 20 };
    char *data = calloc(SIZE, 1);
    ready();
    for (int i = 0; i < 40; i++)
        if (write(1, data, SIZE) != SIZE) exit(3);
    exit(0);
}

/* The parent of vfork waits in state D. */
FRAME void in_kernel(void) {
    char byte;
    if (vfork() == 0) {
        ready();
        _exit(read(0, &byte, 1));
    }
    spin();
}

static void count(int signal) { (void)signal, received++; }

/* A signal that a thread sends itself is handled before raise returns. */
FRAME void signal_self(void) {
    signal(SIGUSR1, count);
    ready();
    for (long sent = 1;; sent++) {
        raise(SIGUSR1);
        if (received != sent) exit(3);
    }
}

static void *await_end(void *unused) {
    char byte;
    while (read(0, &byte, 1) > 0) continue;
    _exit(0);
    return unused;
}

int main(int argc, char **argv) {
    pthread_t thread;
    const char *mode = argv[argc - 1];
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY); /* as the probe does */
    if (!strcmp(mode, "kernel")) in_kernel();
    pthread_create(&thread, NULL, await_end, NULL);
    printf("not flushed yet");
    if (!strcmp(mode, "time")) tell_time();
    if (!strcmp(mode, "yield")) give_way();
    if (!strcmp(mode, "deep")) recurse(1000);
    if (!strcmp(mode, "large")) large_frame();
    if (!strcmp(mode, "fault")) fault(handler);
    if (!strcmp(mode, "parked")) fault(sleeping_handler);
    if (!strcmp(mode, "variable")) variable_frame(4000 + argc);
    if (!strcmp(mode, "write")) write_much();
    if (!strcmp(mode, "signals")) signal_self();
    spin();
    return 0;
}

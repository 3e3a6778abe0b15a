/* usage: slow FAULT HAS_IT STOP_FILE
   Steps until the file exists. With each step rank 0 prints the share of time that the fault has cost it. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <mpi.h>
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

enum { MIB = 1 << 20, STEPS = 20000, LIMIT_MIB = 1000 };
static int rank, size, faulty, step;
static double start, lost, lost_elsewhere;

static double clock_of(clockid_t which) {
    struct timespec t;
    clock_gettime(which, &t);
    return t.tv_sec + t.tv_nsec / 1e9;
}
static double now(void) { return clock_of(CLOCK_MONOTONIC); }

static double queued(void) {
    double ran = 0, waited = 0;
    FILE *f = fopen("/proc/thread-self/schedstat", "r");
    if (!f || fscanf(f, "%lf %lf", &ran, &waited) != 2) abort();
    fclose(f);
    return waited / 1e9;
}

static double in_user(void) {
    struct rusage use;
    getrusage(RUSAGE_THREAD, &use);
    return use.ru_utime.tv_sec + use.ru_utime.tv_usec / 1e6;
}

static void compute(double seconds) {
    for (double end = now() + seconds; now() < end;)
        for (volatile int i = 0; i < 1000; i++) {}
}

static cpu_set_t allowed;
static void pin(int nth) {
    cpu_set_t one;
    CPU_ZERO(&one);
    for (int cpu = 0; cpu < CPU_SETSIZE; cpu++)
        if (CPU_ISSET(cpu, &allowed) && nth-- == 0) CPU_SET(cpu, &one);
    if (sched_setaffinity(0, sizeof one, &one)) abort();
}

static void compute_on_own_core(void) {
    double began = now(), ran = clock_of(CLOCK_THREAD_CPUTIME_ID);
    compute(0.1);
    lost += now() - began - (clock_of(CLOCK_THREAD_CPUTIME_ID) - ran);
}

static void *second_thread(void *unused) {
    for (pin(!faulty);;) compute(1);
    return unused;
}

static void pinned(void) {
    if (step == 1) pin(faulty ? 0 : rank);
    compute_on_own_core();
}

static void threads(void) {
    pthread_t other;
    if (step == 1) pin(0), pthread_create(&other, NULL, second_thread, NULL);
    compute_on_own_core();
}

/* The test runs a process of its own on the first core. */
static void neighbour(void) {
    if (step == 1) pin(!faulty);
    compute_on_own_core();
}

static void files(void) {
    static char block[MIB];
    static int fd;
    if (step == 1) fd = open(".", O_TMPFILE | O_WRONLY, 0600);
    compute(0.06);
    double began = now(), waited = queued();
    for (int i = 0; faulty ? now() < began + 0.05 : i == 0 && step % 50 == 0; i++)
        if (pwrite(fd, block, sizeof block, 0) < 0 || fsync(fd)) abort();
    lost += now() - began - (queued() - waited);
}

/* Its cgroup has 150 MiB. */
static void swaps(void) {
    static char *memory;
    size_t pages = (faulty ? 200 : 50) * (MIB / 4096);
    double began = now(), waited = queued(), worked = in_user();
    if (step == 1) memory = memset(malloc(pages * 4096), 1, pages * 4096);
    compute(0.05);
    for (double end = now() + 0.05; now() < end;) memory[random() % pages * 4096]++;
    lost += now() - began - (queued() - waited) - (in_user() - worked);
}

/* What it costs is the steps that will not be reached. */
static void leaks(void) {
    static char *kept;
    usleep(50000);
    if (!faulty) free(kept);
    kept = memset(malloc(MIB / 5), 1, MIB / 5);
    struct rusage use;
    getrusage(RUSAGE_SELF, &use);
    lost = (now() - start) * (1 - (step + 5 * (LIMIT_MIB - use.ru_maxrss / 1024.0)) / STEPS);
}

static void slows(void) {
    double extra = faulty && now() - start > 30 ? 0.05 : 0, began = now();
    usleep(1e6 * (0.05 + extra));
    lost += extra ? extra / 0.1 * (now() - began) : 0;
}

/* What it costs is how much longer rank 0 waits than the last. */
static void late(int slow) {
    usleep(faulty && slow ? 170000 : 30000);
    double began = now();
    MPI_Barrier(MPI_COMM_WORLD);
    lost += now() - began;
}

static void straggles(void) { late(rank == size - 1); }

static void slow_node(void) {
    char host[64];
    gethostname(host, sizeof host);
    late(!strcmp(host, "n3"));
}

static void turns(void) {
    int sum;
    late(rank == 1);
    usleep(faulty && rank == 0 ? 170000 : 30000);
    MPI_Allreduce(&step, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
}

/* This one has no fault: it works between polls for a message that never comes. */
static void overlaps(void) {
    for (int i = 0, found; i < 50; i++) {
        MPI_Iprobe(MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, &found, MPI_STATUS_IGNORE);
        compute(0.002);
    }
}

int main(int argc, char **argv) {
#define FAULT(name, together) {#name, name, together}
    const struct { const char *name; void (*run)(void); int together; } *fault, faults[] = {
        FAULT(pinned, 0), FAULT(threads, 0), FAULT(neighbour, 0), FAULT(files, 0), FAULT(swaps, 0), FAULT(leaks, 0), FAULT(slows, 0),
        FAULT(overlaps, 0), FAULT(straggles, 1), FAULT(slow_node, 1), FAULT(turns, 1),
    };
    for (fault = faults; strcmp(fault->name, argv[1]);) fault++;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    sched_getaffinity(0, sizeof allowed, &allowed);
    faulty = atoi(argv[2]), start = now();
    for (int stop = 0; !stop;) {
        step++;
        fault->run();
        stop = !access(argv[3], F_OK);
        if (fault->together) {
            double all[2] = {rank == 0 ? stop : 0, rank == size - 1 ? lost : 0};
            MPI_Allreduce(MPI_IN_PLACE, all, 2, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
            stop = all[0], lost_elsewhere = all[1];
        }
        if (rank == 0) printf("step %d of %d, cost %.3f\n", step, STEPS, (lost - lost_elsewhere) / (now() - start));
        fflush(stdout);
    }
    MPI_Finalize();
}

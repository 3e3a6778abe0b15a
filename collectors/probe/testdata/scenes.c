/* Scenes for the probe's tests. Each does some MPI, then stays where the test can
   look at it. The first argument picks one. */
#include <mpi.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define WORLD MPI_COMM_WORLD
#define CHECK(condition) ((condition) ? (void)0 : (printf("failed: %s\n", #condition), exit(9)))

static int rank, data[64];

static void rest(void)
{
	puts("resting");
	fflush(stdout);
	for (;;)
		pause();
}

/* Four ranks make each kind of communicator. Then rank 3 stays away. */
static void communicators(void)
{
	MPI_Comm half, copy, bridge, merged, grid, pair, passing;
	MPI_Group all, two;
	MPI_Request request;
	MPI_Win window;
	MPI_File file;
	MPI_Comm_split(WORLD, rank % 2, -rank, &half);
	MPI_Comm_set_name(half, "half");
	MPI_Comm_idup(half, &copy, &request);
	MPI_Wait(&request, MPI_STATUS_IGNORE);
	MPI_Intercomm_create(half, 0, WORLD, rank % 2 ? 2 : 3, 5, &bridge);
	MPI_Intercomm_merge(bridge, rank % 2, &merged);
	MPI_Cart_create(WORLD, 1, (int[]){3}, (int[]){1}, 0, &grid);
	if (rank < 3)
		MPI_Neighbor_allgather(data, 1, MPI_INT, data + 1, 1, MPI_INT, grid);
	MPI_Comm_group(WORLD, &all);
	MPI_Group_incl(all, 2, (int[]){1, 2}, &two);
	for (int i = 0; i < 2 && (rank == 1 || rank == 2); i++)
		MPI_Comm_create_group(WORLD, two, 7, &pair);
	MPI_Win_create(data, sizeof data, 1, MPI_INFO_NULL, WORLD, &window);
	MPI_Win_fence(0, window);
	MPI_File_open(WORLD, "scene.dat", MPI_MODE_CREATE | MPI_MODE_WRONLY, MPI_INFO_NULL, &file);
	MPI_File_write_at_all(file, rank * 4, data, 1, MPI_INT, MPI_STATUS_IGNORE);
	MPI_Comm_dup(WORLD, &passing);
	MPI_Comm_set_name(passing, "freed");
	MPI_Comm_free(&passing);
	MPI_Bcast(data, 1, MPI_INT, 2, WORLD);
	if (rank == 3)
		rest();
	MPI_Barrier(WORLD);
}

static void post_four(MPI_Request *requests)
{
	for (int i = 0; i < 4; i++)
		MPI_Irecv(&data[i], 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &requests[i]);
}

/* Takes 37 messages from rank 1, in every way there is. */
static void receive_every_way(void)
{
	MPI_Request requests[4];
	MPI_Status statuses[4];
	MPI_Message message;
	int flag, index, count, indices[4];

	MPI_Recv(data, 1, MPI_INT, MPI_ANY_SOURCE, 1, WORLD, MPI_STATUS_IGNORE);
	MPI_Probe(1, 1, WORLD, MPI_STATUS_IGNORE);
	MPI_Recv(data, 1, MPI_INT, 1, 1, WORLD, statuses);
	CHECK(statuses[0].MPI_SOURCE == 1 && data[0] == 1);
	MPI_Mprobe(MPI_ANY_SOURCE, 1, WORLD, &message, MPI_STATUS_IGNORE);
	MPI_Mrecv(data, 1, MPI_INT, &message, MPI_STATUS_IGNORE);
	for (flag = 0; !flag;)
		MPI_Improbe(1, 1, WORLD, &flag, &message, MPI_STATUS_IGNORE);
	MPI_Imrecv(data, 1, MPI_INT, &message, requests);
	MPI_Wait(requests, MPI_STATUS_IGNORE);

	post_four(requests);
	MPI_Waitall(4, requests, MPI_STATUSES_IGNORE);
	post_four(requests);
	for (int i = 0; i < 5; i++)
		MPI_Waitany(4, requests, &index, MPI_STATUS_IGNORE);
	post_four(requests);
	for (count = 0; count != MPI_UNDEFINED;)
		MPI_Waitsome(4, requests, &count, indices, statuses);
	post_four(requests);
	for (flag = 0; !flag;)
		MPI_Testall(4, requests, &flag, statuses);
	post_four(requests);
	for (flag = 0; !flag || index != MPI_UNDEFINED;)
		MPI_Testany(4, requests, &index, &flag, MPI_STATUS_IGNORE);
	post_four(requests);
	for (count = 0; count != MPI_UNDEFINED;)
		MPI_Testsome(4, requests, &count, indices, MPI_STATUSES_IGNORE);
	post_four(requests);
	for (int i = 0; i < 4; i++) {
		for (flag = 0; !flag;)
			MPI_Request_get_status(requests[i], &flag, statuses);
		MPI_Test(&requests[i], &flag, MPI_STATUS_IGNORE);
	}

	MPI_Recv_init(data, 1, MPI_INT, MPI_ANY_SOURCE, 1, WORLD, requests);
	for (int i = 0; i < 5; i++) {
		MPI_Start(requests);
		MPI_Waitany(1, requests, &index, MPI_STATUS_IGNORE);
		MPI_Wait(requests, MPI_STATUS_IGNORE);
	}
	CHECK(data[0] == 36);

	MPI_Irecv(data, 1, MPI_INT, 1, 99, WORLD, &requests[1]);
	MPI_Cancel(&requests[1]);
	MPI_Wait(&requests[1], MPI_STATUS_IGNORE);
	MPI_Recv(data, 1, MPI_INT, MPI_PROC_NULL, 1, WORLD, MPI_STATUS_IGNORE);
	MPI_Irecv(data, 1, MPI_INT, MPI_PROC_NULL, 1, WORLD, &requests[1]);
	MPI_Wait(&requests[1], MPI_STATUS_IGNORE);
}

static void send_every_way(void)
{
	MPI_Request request, persistent;
	int number;
	MPI_Send_init(&number, 1, MPI_INT, 0, 1, WORLD, &persistent);
	for (number = 0; number < 37; number++) {
		if (number % 3 == 0) {
			MPI_Send(&number, 1, MPI_INT, 0, 1, WORLD);
		} else if (number % 3 == 1) {
			MPI_Isend(&number, 1, MPI_INT, 0, 1, WORLD, &request);
			MPI_Wait(&request, MPI_STATUS_IGNORE);
		} else {
			MPI_Startall(1, &persistent);
			MPI_Wait(&persistent, MPI_STATUS_IGNORE);
		}
	}
	MPI_Request_free(&persistent);
}

/* Two ranks exchange messages, then wait for some that never come. */
static void messages(void)
{
	MPI_Request requests[5] = {MPI_REQUEST_NULL};
	MPI_Datatype type;
	if (rank == 0)
		receive_every_way();
	else
		send_every_way();
	/* The second type is likely to get the first one's handle. */
	MPI_Type_contiguous(2, MPI_INT, &type);
	MPI_Type_commit(&type);
	MPI_Sendrecv_replace(data, 1, type, 1 - rank, 2, MPI_ANY_SOURCE, 2, WORLD, MPI_STATUS_IGNORE);
	MPI_Type_free(&type);
	MPI_Type_contiguous(5, MPI_INT, &type);
	MPI_Type_commit(&type);
	if (rank == 1)
		MPI_Sendrecv(data, 1, MPI_INT, MPI_PROC_NULL, 3, data + 1, 3, MPI_DOUBLE, 0, 4, WORLD, MPI_STATUS_IGNORE);
	MPI_Issend(data, 2, type, 1, 5, WORLD, &requests[1]);
	MPI_Irecv(data + 20, 3, MPI_CHAR, MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &requests[2]);
	MPI_Ibcast(data + 30, 1, MPI_INT, 1, WORLD, &requests[3]);
	MPI_Irecv(data + 40, 1, MPI_INT, 1, 6, WORLD, &requests[4]);
	MPI_Waitall(4, requests, MPI_STATUSES_IGNORE);
}

/* One rank takes turns between polls that never succeed. */
static void polling(void)
{
	MPI_Request request, null = MPI_REQUEST_NULL;
	int flag;
	MPI_Irecv(data, 1, MPI_INT, 0, 1, WORLD, &request);
	for (;; usleep(1000)) {
		MPI_Test(&request, &flag, MPI_STATUS_IGNORE);
		MPI_Test(&null, &flag, MPI_STATUS_IGNORE);
		MPI_Iprobe(0, 2, WORLD, &flag, MPI_STATUS_IGNORE);
	}
}

static MPI_Request tested[7];

static int test_often(int count)
{
	int index, flag = 0;
	for (int i = 0; i < 1000 && !flag; i++)
		MPI_Testany(count, tested, &index, &flag, MPI_STATUS_IGNORE);
	return flag;
}

static void *take_and_post_again(void *unused)
{
	MPI_Send(data, 1, MPI_INT, 0, 11, WORLD);
	MPI_Wait(&tested[0], MPI_STATUS_IGNORE);
	MPI_Irecv(data, 1, MPI_INT, 0, 12, WORLD, &tested[0]);
	return unused;
}

/* Between tests that look alike, the handles change, or what they stand for. */
static void repeats_with_thread(void)
{
	pthread_t other;
	MPI_Request spare;
	if (rank == 1) {
		for (int i = 0; i < 14; i++) {
			MPI_Recv(data, 1, MPI_INT, 0, 0, WORLD, MPI_STATUS_IGNORE);
			usleep(2000);
			MPI_Send(data, 1, MPI_INT, 0, 2, WORLD);
		}
		rest();
	}
	for (int count = 1; count <= 7; count++) {
		for (int place = 0; place < 2; place++) {
			int last = place ? 0 : count - 1;
			for (int i = 0; i < count; i++)
				tested[i] = MPI_REQUEST_NULL;
			MPI_Irecv(data, 1, MPI_INT, 0, 9, WORLD, &tested[last]);
			MPI_Irecv(data + 1, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &spare);
			MPI_Send(data, 1, MPI_INT, 1, 0, WORLD);
			CHECK(!test_often(count));
			MPI_Request unmatched = tested[last];
			for (tested[last] = spare; !test_often(count);)
				;
			MPI_Cancel(&unmatched);
			MPI_Wait(&unmatched, MPI_STATUS_IGNORE);
		}
	}
	MPI_Irecv(data, 1, MPI_INT, 0, 11, WORLD, &tested[0]);
	CHECK(!test_often(1));
	pthread_create(&other, NULL, take_and_post_again, NULL);
	pthread_join(other, NULL);
	for (;;)
		test_often(1);
}

static void *talk_to_self(void *tag)
{
	int in, out = 0;
	MPI_Request requests[2];
	for (int i = 0; i < 100; i++) {
		MPI_Irecv(&in, 1, MPI_INT, 0, (long)tag, WORLD, &requests[0]);
		MPI_Isend(&out, 1, MPI_INT, 0, (long)tag, WORLD, &requests[1]);
		MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
	}
	return NULL;
}

static void *stay_busy(void *unused)
{
	for (;; usleep(1000))
		MPI_Barrier(MPI_COMM_SELF);
	return unused;
}

/* More threads come and go than there are slots. Then one is busy and one stuck. */
static void threads(void)
{
	pthread_t ids[4];
	for (int round = 0; round < 20; round++) {
		for (long i = 0; i < 4; i++)
			pthread_create(&ids[i], NULL, talk_to_self, (void *)i);
		for (int i = 0; i < 4; i++)
			pthread_join(ids[i], NULL);
	}
	pthread_create(ids, NULL, stay_busy, NULL);
	MPI_Recv(data, 1, MPI_INT, 0, 9, WORLD, MPI_STATUS_IGNORE);
}

static void lone_thread(void)
{
	MPI_Recv(data, 1, MPI_INT, 0, 9, WORLD, MPI_STATUS_IGNORE);
}

/* Far more communicators than fit in the page, but few at a time. */
static void churn(void)
{
	for (int i = 0; i < 3000; i++) {
		MPI_Comm comm;
		MPI_Comm_dup(WORLD, &comm);
		MPI_Sendrecv_replace(data, 1, MPI_INT, 0, 1, 0, 1, comm, MPI_STATUS_IGNORE);
		MPI_Comm_free(&comm);
	}
	rest();
}

/* More communicators and requests than fit, all at once. */
static void await_many(int count)
{
	MPI_Request *requests = calloc(count, sizeof *requests);
	for (int i = 0; i < count; i++)
		MPI_Irecv(data, 1, MPI_INT, 0, i % 3000, WORLD, &requests[i]);
	MPI_Waitall(count, requests, MPI_STATUSES_IGNORE);
}

static void thousands(void)
{
	MPI_Comm comm;
	for (int i = 0; i < 300; i++)
		MPI_Comm_dup(WORLD, &comm);
	MPI_Barrier(comm);
	await_many(3000);
}

static void overflow(void)
{
	await_many(66000);
}

static void window(void)
{
	int *cells, one = 1, got = 0;
	MPI_Win win;
	MPI_Win_allocate(2 * sizeof *cells, sizeof *cells, MPI_INFO_NULL, WORLD, &cells, &win);
	cells[0] = cells[1] = 0;
	MPI_Win_lock_all(0, win);
	for (int i = 0; i < 1000; i++) {
		MPI_Fetch_and_op(&one, &got, MPI_INT, 0, 0, MPI_SUM, win);
		MPI_Win_flush(0, win);
	}
	for (;;) {
		MPI_Get(&got, 1, MPI_INT, 0, 1, 1, MPI_INT, win);
		MPI_Win_flush(0, win);
		MPI_Request request;
		MPI_Rget(&got, 1, MPI_INT, 0, 1, 1, MPI_INT, win, &request);
		MPI_Wait(&request, MPI_STATUS_IGNORE);
		MPI_Rget(&got, 1, MPI_INT, 0, 1, 1, MPI_INT, win, &request);
		for (int done = 0; !done;)
			MPI_Test(&request, &done, MPI_STATUS_IGNORE);
		usleep(100);
	}
}

static void finish(void)
{
	MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
	CHECK(MPI_Send(data, 1, MPI_INT, 77, 0, WORLD) != MPI_SUCCESS);
	MPI_Finalize();
	printf("rank %d, unflushed", rank);
	exit(0);
}

/* This frees the array of variables that main's setenv made. */
static void clears_environment(void)
{
	MPI_Finalize();
	exit(clearenv());
}

static void await_word(void)
{
	puts("ready");
	fflush(stdout);
	while (access("go", F_OK))
		usleep(1000);
}

static void aborts(void)
{
	await_word();
	fputs("FATAL: no mesh\n", stderr);
	MPI_Abort(WORLD, 17);
}

static void fails(void)
{
	await_word();
	MPI_Send(data, 1, MPI_INT, 77, 0, WORLD);
}

#if OMPI_MAJOR_VERSION >= 5 /* has sessions, but no large counts */
#define MPI_Bcast_c MPI_Bcast
#define MPI_Recv_c(buffer, bytes, type, ...) MPI_Recv(buffer, bytes / 4, MPI_INT, __VA_ARGS__)
#endif

#if MPI_VERSION >= 4 || OMPI_MAJOR_VERSION >= 5
/* Two ranks that never call MPI_Init, with MPI 4's new calls. */
static void sessions(void)
{
	MPI_Session session;
	MPI_Group group;
	MPI_Comm comm;
	MPI_Request request;
	MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
	MPI_Group_from_session_pset(session, "mpi://WORLD", &group);
	MPI_Comm_create_from_group(group, "scene", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comm);
	MPI_Comm_rank(comm, &rank);
	MPI_Bcast_c(data, 1, MPI_INT, 1, comm);
	MPI_Barrier_init(comm, MPI_INFO_NULL, &request);
	if (rank == 1)
		MPI_Recv_c(data, 5000000000, MPI_BYTE, 0, 1, comm, MPI_STATUS_IGNORE);
	MPI_Start(&request);
	MPI_Wait(&request, MPI_STATUS_IGNORE);
}
#endif

int main(int argc, char **argv)
{
#define SCENE(name) if (!strcmp(argv[1], #name)) name()
#if MPI_VERSION >= 4 || OMPI_MAJOR_VERSION >= 5
	SCENE(sessions);
#endif
	int level = strstr(argv[1], "thread") ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE;
	setenv("SCENE", argv[1], 1);
	MPI_Init_thread(&argc, &argv, level, &level);
	MPI_Comm_rank(WORLD, &rank);
	SCENE(communicators);
	SCENE(messages);
	SCENE(polling);
	SCENE(repeats_with_thread);
	SCENE(threads);
	SCENE(lone_thread);
	SCENE(churn);
	SCENE(thousands);
	SCENE(overflow);
	SCENE(window);
	SCENE(finish);
	SCENE(clears_environment);
	SCENE(aborts);
	SCENE(fails);
	return 8;
}

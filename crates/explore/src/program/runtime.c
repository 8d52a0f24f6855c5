#define _GNU_SOURCE
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include <rdma/fi_atomic.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_errno.h>
#include <rdma/fi_rma.h>
#include <rdma/fi_tagged.h>

/*
 * What follows is the same in every such program, up to "The scenario".
 *
 * Each rank is a process, and all of them walk through scenario(). An ON() block is run by one, once the block before
 * it has ended. Between its blocks a rank calls nothing, unless PROGRESS() or a retry has it read its queues.
 */

enum { MAIN = -1, MAX_RANKS = 32, MAX_IDS = 65536, MAX_ENTRIES = 16384, MAX_WATCHED = 64, ROOM = 65536, GUARD = 0xa5 };
enum { STALL_MS = 5000, HANG_MS = 15000, USUAL_MS = 1500 };

/* A completion. `op` is the number of the operation that its context names: 0 for no context, -1 for a wrong one. */
struct entry {
	struct fid_cq *cq;
	int rank, op, err;
	uint64_t flags, len, data, tag, source, olen;
};

/* What the ranks tell each other. */
static struct {
	_Atomic int turn, polling, blocked, entry_count, leaving;
	struct entry entries[MAX_ENTRIES];
	uint64_t key[MAX_IDS], base[MAX_IDS];
	struct { char bytes[512]; size_t len; } name[256];
} *shared;

static struct queue { struct fid_cq *cq; size_t entry_size, batch, err_data_size; int from; } queues[MAX_WATCHED];
static struct fid_cntr *counters[MAX_WATCHED];
static void *contexts[MAX_IDS];
static pid_t pids[MAX_RANKS];
static int me = MAIN, turn, queue_count, counter_count, op_count;
static const char *step = "the start";

/* The results of the latest call. `out` is for what it writes, and guard bytes lie behind its first `room`. */
static struct fi_info *hints;
static ssize_t rc;
static size_t len, room;
static char out[ROOM + 64];
static long began;

#define FAIL(...) (printf("FAIL in `%s`: ", step), printf(__VA_ARGS__), puts(""), fflush(stdout), _exit(1))
#define EXPECT(condition) ((condition) ? (void) 0 : FAIL("%s does not hold", #condition))
#define OK(call) ((rc = (call)) >= 0 ? (void) 0 : FAIL("%s returned %zd, %s", #call, rc, fi_strerror(-rc)))
#define STEP(text) (step = (text))
#define ON(rank) for (int once = begin_turn(rank); once; once = end_turn())

/* Tries again after -FI_EAGAIN, with progress at first on this rank alone, and then on all. */
#define RETRY(call) \
	for (int tries = (began = now_ms(), 0); (rc = (call)) == -FI_EAGAIN && elapsed_ms() < STALL_MS; tries++) \
		shared->polling = tries < 3 ? 0 : ~0, progress(), usleep(100); \
	shared->polling = 0
#define POST(call) do { RETRY(call); if (rc) FAIL("%s returned %zd, %s", #call, rc, fi_strerror(-rc)); } while (0)

/* The ranks in `mask` read their queues for `ms`, and then until `condition` holds, or `limit_ms` have passed. */
#define PROGRESS(mask, ms, condition, limit_ms) \
	ON(MAIN) { \
		for (began = now_ms(), shared->polling = (mask); elapsed_ms() < (ms) || (!(condition) && elapsed_ms() < (limit_ms));) \
			pause_briefly(); \
		shared->polling = 0; \
	}

static long now_ms(void)
{
	struct timespec time;
	clock_gettime(CLOCK_MONOTONIC, &time);
	return time.tv_sec * 1000 + time.tv_nsec / 1000000;
}

static long elapsed_ms(void) { return now_ms() - began; }

/* Buffers start with a pattern that depends on the seed and on the position. */
static uint64_t mix(uint64_t word)
{
	word = (word ^ word >> 32) * 0xd6e8feb86659fd93;
	return word ^ word >> 29;
}

static void fill(char *bytes, size_t size, uint64_t seed)
{
	uint64_t golden = 0x9e3779b97f4a7c15, state = mix(seed + golden), word;
	for (size_t at = 0; at < size; at += 8)
		word = mix(state += golden), memcpy(bytes + at, &word, size - at < 8 ? size - at : 8);
}

static char *map(char *at, size_t size, uint64_t seed)
{
	at = mmap(at, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | (at ? MAP_FIXED : 0), -1, 0);
	EXPECT(at != MAP_FAILED);
	fill(at, size, seed);
	return at;
}

static void *output(size_t size) { return len = room = size, memset(out, GUARD, size + 64); }

static void check_output(const char *what)
{
	for (size_t at = room; at < room + 64; at++)
		if ((unsigned char) out[at] != GUARD)
			FAIL("%s was written beyond its %zu bytes", what, room);
}

static int or_nothing(int code) { return code == -FI_ENODATA ? 0 : code; }

static struct fi_info *nth(struct fi_info *list, int index) { return index ? nth(list->next, index - 1) : list; }

static void *context(int op, void *address) { return op_count = op + 1, contexts[op] = address; }

static void note(struct entry entry, void *address)
{
	entry.rank = me, entry.op = address ? -1 : 0;
	for (int op = 1; address && op < op_count; op++)
		entry.op = contexts[op] == address ? op : entry.op;
	shared->entries[shared->entry_count++ % MAX_ENTRIES] = entry;
}

/* How many completions an operation has had, and one of them. */
static int count(int rank, int op)
{
	int found = 0;
	for (int at = 0; at < shared->entry_count && at < MAX_ENTRIES; at++)
		found += shared->entries[at].rank == rank && shared->entries[at].op == op;
	return found;
}

static struct entry *entry(int rank, int op, int index)
{
	for (struct entry *found = shared->entries; found < shared->entries + shared->entry_count; found++)
		if (found->rank == rank && found->op == op && !index--)
			return found;
	FAIL("operation %d has not completed", op);
}

static void read_error(struct queue *queue)
{
	struct fi_cq_err_entry error = { .err_data_size = queue->err_data_size };
	error.err_data = error.err_data_size ? output(error.err_data_size) : NULL;
	if (fi_cq_readerr(queue->cq, &error, 0) != 1)
		return;
	if (queue->err_data_size)
		check_output("err_data");
	char text[512] = "";
	const char *detail = fi_cq_strerror(queue->cq, error.prov_errno, error.err_data_size ? error.err_data : NULL,
					    text, sizeof text);
	printf("An error entry: %s (%.100s)\n", fi_strerror(error.err), detail ? detail : "");
	note((struct entry) { .cq = queue->cq, .err = error.err, .flags = error.flags, .len = error.len, .data = error.data,
			      .tag = error.tag, .olen = error.olen }, error.op_context);
}

/* Reads once, and blocks if `timeout_ms` is given. */
static ssize_t read_queue(struct queue *queue, int *timeout_ms)
{
	static fi_addr_t sources[ROOM / 8];
	void *entries = output(queue->batch * queue->entry_size);
	ssize_t got = timeout_ms && queue->from ? fi_cq_sreadfrom(queue->cq, entries, queue->batch, sources, NULL, *timeout_ms)
		    : timeout_ms ? fi_cq_sread(queue->cq, entries, queue->batch, NULL, *timeout_ms)
		    : queue->from ? fi_cq_readfrom(queue->cq, entries, queue->batch, sources)
		    : fi_cq_read(queue->cq, entries, queue->batch);
	check_output("the array of entries");
	for (ssize_t at = 0; at < got; at++) {
		struct fi_cq_tagged_entry one = { 0 };
		memcpy(&one, out + at * queue->entry_size, queue->entry_size);
		note((struct entry) { .cq = queue->cq, .flags = one.flags, .len = one.len, .data = one.data, .tag = one.tag,
				      .source = sources[at] }, one.op_context);
	}
	if (got == -FI_EAVAIL)
		read_error(queue);
	else if (got < 0 && got != -FI_EAGAIN && !timeout_ms)
		FAIL("reading a queue returned %zd, %s", got, fi_strerror(-got));
	return got;
}

static void progress(void)
{
	for (int at = 0; at < queue_count; at++)
		if (queues[at].cq)
			read_queue(&queues[at], NULL);
	for (int at = 0; at < counter_count; at++)
		if (counters[at])
			fi_cntr_read(counters[at]), fi_cntr_readerr(counters[at]);
}

static struct queue *queue_of(struct fid_cq *cq)
{
	struct queue *queue = queues;
	while (queue->cq != cq)
		queue++;
	return queue;
}

/* Threads that drive progress and take no entry. They end before anything is bound or closed. */
static struct { pthread_t all[MAX_WATCHED]; int count; _Atomic int needed; } threads;

static void *drive(void *cq)
{
	while (threads.needed)
		fi_cq_read(cq, NULL, 0), usleep(20);
	return NULL;
}

static int start_progress_thread(struct fid_cq *cq)
{
	return threads.needed = 1, -pthread_create(&threads.all[threads.count++], NULL, drive, cq);
}

static void stop_threads(void)
{
	for (threads.needed = 0; threads.count;)
		pthread_join(threads.all[--threads.count], NULL);
}

static int bind_object(struct fid_ep *ep, struct fid *object, uint64_t flags)
{
	return stop_threads(), fi_ep_bind(ep, object, flags);
}

static int close_object(struct fid *object)
{
	int result = (stop_threads(), fi_close(object));
	for (int at = 0; !result && at < MAX_WATCHED; at++) {
		queues[at].cq = (void *) queues[at].cq == object ? NULL : queues[at].cq;
		counters[at] = (void *) counters[at] == object ? NULL : counters[at];
	}
	return result;
}

/* A second thread ends a blocking call: by fi_cq_signal() again and again, or by fi_cntr_adderr() once. */
static struct { pthread_t thread; struct fid_cq *cq; struct fid_cntr *counter; int ms; _Atomic int needed; } waker;

static void *wake(void *unused)
{
	while (usleep(waker.ms * 1000), waker.cq && waker.needed)
		fi_cq_signal(waker.cq);
	if (waker.counter)
		fi_cntr_adderr(waker.counter, 1);
	return unused;
}

static void start_waker(struct fid_cq *cq, struct fid_cntr *counter, int ms)
{
	waker.cq = cq, waker.counter = counter, waker.ms = ms, waker.needed = 1;
	EXPECT(!pthread_create(&waker.thread, NULL, wake, NULL));
}

static void stop_waker(void) { waker.needed = 0, pthread_join(waker.thread, NULL); }

static int wait_on_descriptor(struct fid_fabric *fabric, struct fid *object, int timeout_ms)
{
	struct pollfd descriptor = { .events = POLLIN };
	int result = fi_control(object, FI_GETWAIT, &descriptor.fd);
	result = result ? result : fi_trywait(fabric, &object, 1);
	return result ? result : poll(&descriptor, 1, timeout_ms);
}

/* The next blocks run while this rank is in a blocking call. */
static void will_block(void) { shared->blocked |= 1 << me, began = now_ms(), shared->turn = turn; }

static void leave(void) { shared->leaving |= 1 << me, shared->turn = turn, _exit(0); }

/* The main process uses each pause to look for a rank that has ended. */
static void pause_briefly(void)
{
	int status;
	usleep(50);
	for (int rank = 0; me == MAIN && rank < MAX_RANKS; rank++) {
		if (!pids[rank] || waitpid(pids[rank], &status, WNOHANG) <= 0)
			continue;
		pids[rank] = 0;
		if (WIFSIGNALED(status))
			printf("FAIL: a rank died: %s\n", strsignal(WTERMSIG(status)));
		if (!(shared->leaving & 1 << rank))
			exit(1);
	}
}

static int begin_turn(int rank)
{
	long since = now_ms();
	for (turn++; (rank == me || me == MAIN) && shared->turn < turn - 1; pause_briefly()) {
		if (me == MAIN && now_ms() - since > HANG_MS)
			FAIL("a call of the step before does not return");
		if (me != MAIN && shared->polling & 1 << me)
			progress();
	}
	return rank == me;
}

static int end_turn(void)
{
	int own = turn - 1;
	shared->blocked &= me == MAIN ? ~0 : ~(1 << me);
	__atomic_compare_exchange_n((int *) &shared->turn, &own, turn, 0, __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST);
	return 0;
}

/* efa uses shared memory within a host. fabcheck's lab has a second host's device. Elsewhere, that is switched off. */
static void play_two_hosts(int is_second)
{
	char *sysfs;
	if (!getenv("FABCHECK_LAB"))
		setenv("FI_EFA_ENABLE_SHM_TRANSFER", "0", 1);
	else if (is_second && asprintf(&sysfs, "%s/b/sys", getenv("FABCHECK_LAB")) > 0)
		setenv("FABCHECK_DEVICE_SYSFS", sysfs, 1), setenv("SYSFS_PATH", sysfs, 1);
}

static void scenario(void);
static void set_variables(int rank);
extern const int ranks;

int main(int argc, char **argv)
{
	int file = argc == 3 ? atoi(argv[2]) : memfd_create("shared", 0);
	EXPECT(!ftruncate(file, sizeof *shared));
	EXPECT((shared = mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0)) != MAP_FAILED);
	setvbuf(stdout, NULL, _IOLBF, 0);
	me = argc == 3 ? atoi(argv[1]) : MAIN;
	for (int rank = 0; me == MAIN && rank < ranks; rank++) {
		if ((pids[rank] = fork()))
			continue;
		char words[2][16];
		sprintf(words[0], "%d", rank), sprintf(words[1], "%d", file);
		prctl(PR_SET_PDEATHSIG, SIGTERM);
		set_variables(rank);
		execl("/proc/self/exe", argv[0], words[0], words[1], NULL);
		FAIL("cannot start a rank");
	}
	scenario();
	/* A rank makes progress when it is told to, until it is ended with the main process. */
	if (me != MAIN)
		turn++, begin_turn(me);
	puts("PASS");
	return 0;
}

/* The scenario */


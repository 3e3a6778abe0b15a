// A stand-in for the NCCL backend of libtorch, with its names and the order of its calls, and no GPU.
// Its watchdog finds each Work finished, or from the step "stall" on, none.
//
// -DCUDA: libcuda. -DLIBRARY: libtorch. Otherwise a program: nccl RANK SIZE STEP...
#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <list>
#include <mutex>
#include <stdexcept>
#include <string>
#include <thread>
#include <unistd.h>
#include <vector>

extern "C" void cuStreamSynchronize(std::atomic<int> *unfinished);

namespace at {
class Tensor {
	void *implementation = nullptr;
};
}

namespace c10 {
namespace detail {
template <class T> struct intrusive_target_default_null_type;
}
template <class T, class = detail::intrusive_target_default_null_type<T>> class intrusive_ptr {
public:
	intrusive_ptr(T *object) : object(object) {}
	intrusive_ptr(const intrusive_ptr &other) : object(other.object) {}
	T *object;
};
}

namespace c10d {
class Store {};
struct AllreduceOptions {};
struct BarrierOptions {};

struct PrefixStore : Store {
	PrefixStore(std::string prefix, c10::intrusive_ptr<Store> inner);
};

struct Work {
	virtual ~Work();
};

using Tensors = std::vector<at::Tensor>;

struct ProcessGroupNCCL {
	struct Options;
	struct WorkNCCL : Work {
		WorkNCCL(bool ends) : ends(ends) {}
		WorkNCCL(const WorkNCCL &other);
		bool finishedGPUExecutionInternal() const;
		bool ends;
	};
	ProcessGroupNCCL(c10::intrusive_ptr<Store>, int rank, int size, c10::intrusive_ptr<Options>);
	virtual ~ProcessGroupNCCL();
	virtual c10::intrusive_ptr<Work> allreduce(Tensors &, const AllreduceOptions &);
	virtual c10::intrusive_ptr<Work> barrier(const BarrierOptions &);
	virtual c10::intrusive_ptr<Work> send(Tensors &, int peer, int tag);
	virtual c10::intrusive_ptr<Work> recv(Tensors &, int peer, int tag);
	virtual c10::intrusive_ptr<Work> alltoall_base(at::Tensor &, at::Tensor &, std::vector<long> &, std::vector<long> &, const struct AllToAllOptions &);
	virtual void startCoalescing();
	virtual c10::intrusive_ptr<Work> endCoalescing();
	void workEnqueue(const c10::intrusive_ptr<WorkNCCL> &);
	c10::intrusive_ptr<Work> issue();

	bool ends = true, coalescing = false, capturing = false;
	std::atomic<int> unfinished{0};
	std::mutex lock;
	std::list<WorkNCCL> watched;
};

struct AllToAllOptions {
	long marker;
};
}

using namespace c10d;

#if defined(CUDA)

void cuStreamSynchronize(std::atomic<int> *unfinished)
{
	while (*unfinished)
		;
}

#elif defined(LIBRARY)

PrefixStore::PrefixStore(std::string, c10::intrusive_ptr<Store>) {}
Work::~Work() {}
ProcessGroupNCCL::WorkNCCL::WorkNCCL(const WorkNCCL &other) : ends(other.ends) {}
bool ProcessGroupNCCL::WorkNCCL::finishedGPUExecutionInternal() const { return ends; }
ProcessGroupNCCL::~ProcessGroupNCCL() {}

ProcessGroupNCCL::ProcessGroupNCCL(c10::intrusive_ptr<Store>, int, int, c10::intrusive_ptr<Options>)
{
	std::thread([this] {
		for (;; usleep(10000)) {
			std::lock_guard<std::mutex> guard(lock);
			watched.remove_if([](const WorkNCCL &work) { return work.finishedGPUExecutionInternal(); });
			unfinished = watched.size();
		}
	}).detach();
}

void ProcessGroupNCCL::workEnqueue(const c10::intrusive_ptr<WorkNCCL> &work)
{
	std::lock_guard<std::mutex> guard(lock);
	watched.emplace_back(*work.object);
	unfinished++;
}

// As for an operation that is not asynchronous, the caller's Work is gone when this returns.
c10::intrusive_ptr<Work> ProcessGroupNCCL::issue()
{
	WorkNCCL work(ends);
	if (!coalescing && !capturing)
		workEnqueue(&work);
	return nullptr;
}

c10::intrusive_ptr<Work> ProcessGroupNCCL::allreduce(Tensors &, const AllreduceOptions &) { return issue(); }
c10::intrusive_ptr<Work> ProcessGroupNCCL::send(Tensors &, int, int) { return issue(); }
c10::intrusive_ptr<Work> ProcessGroupNCCL::recv(Tensors &, int, int) { return issue(); }
void ProcessGroupNCCL::startCoalescing() { coalescing = true; }

c10::intrusive_ptr<Work> ProcessGroupNCCL::endCoalescing()
{
	coalescing = false;
	return issue();
}

c10::intrusive_ptr<Work> ProcessGroupNCCL::barrier(const BarrierOptions &)
{
	issue();
	cuStreamSynchronize(&unfinished);
	return nullptr;
}

// Its last argument is on the stack on x86-64.
c10::intrusive_ptr<Work> ProcessGroupNCCL::alltoall_base(at::Tensor &, at::Tensor &, std::vector<long> &, std::vector<long> &, const AllToAllOptions &options)
{
	if (options.marker < 0)
		throw std::runtime_error("thrown");
	issue();
	return reinterpret_cast<Work *>(options.marker);
}

#else

int main(int count, char **arguments)
{
	int rank = atoi(arguments[1]), size = atoi(arguments[2]);
	PrefixStore name("0/", nullptr), device("cuda/", &name);
	auto *group = new ProcessGroupNCCL(&device, rank, size, nullptr);
	Tensors tensors(1);
	std::vector<long> counts;
	for (int i = 3; i < count; i++) {
		std::string step = arguments[i];
		if (step == "stall") {
			group->ends = false;
		} else if (step == "capture") {
			group->capturing = true;
		} else if (step == "all_reduce") {
			group->allreduce(tensors, {});
		} else if (step == "barrier") {
			group->barrier({});
		} else if (step == "exchange") {
			group->startCoalescing();
			group->send(tensors, 1 - rank, 0);
			group->recv(tensors, 1 - rank, 0);
			group->endCoalescing();
		} else if (step == "all_to_all") {
			printf("%ld ", reinterpret_cast<long>(group->alltoall_base(tensors[0], tensors[0], counts, counts, {42}).object));
			try {
				group->alltoall_base(tensors[0], tensors[0], counts, counts, {-1});
			} catch (const std::runtime_error &error) {
				printf("%s ", error.what());
			}
		} else if (step == "synchronize") {
			cuStreamSynchronize(&group->unfinished);
		} else if (step == "read") {
			puts("reads");
			fflush(stdout);
			getchar();
		}
	}
	_exit(0);
}

#endif

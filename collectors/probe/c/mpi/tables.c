// Where the page's tables are, and giving their entries memory as they come into use.
#include "record.h"

#include <sys/mman.h>

struct tables tables;

// allocate_sparse is for memory of which most jobs touch only the start.
void *allocate_sparse(size_t size)
{
	void *memory = allocate(size);
	sys(madvise, memory, memory ? size : 0, MADV_NOHUGEPAGE);
	return memory;
}

// The file is closed by now, but a shared mapping can be mapped again at any length.
static struct large *map_large(struct page *mapped)
{
	long start = mapped->annex.large ? sys(mremap, mapped, 0, LARGE_OFFSET + sizeof(struct large), MREMAP_MAYMOVE) : -1;
	if (start < 0)
		return NULL;
	release((void *)start, LARGE_OFFSET);
	sys(madvise, start + LARGE_OFFSET, sizeof(struct large), MADV_DONTDUMP);
	sys(madvise, start + LARGE_OFFSET, sizeof(struct large), MADV_NOHUGEPAGE);
	return (struct large *)(start + LARGE_OFFSET);
}

// open_tables acts once, for MPI and PyTorch together.
bool open_tables(void)
{
	if (page)
		return true;
	struct page *mapped = own_claim.page;
	struct large *large = map_large(mapped);
	if (large) {
		tables = (struct tables){
			large->comms, large->failures, large->marks, large->requests, large->posts, large->traffic, large->tags,
			LARGE_COMMS, LARGE_REQUESTS, LARGE_TRAFFIC,
		};
	} else {
		// The small tables have no place for these two, so nobody reads them.
		tables = (struct tables){
			mapped->comms, mapped->failures, allocate(MAX_COMMS * sizeof(struct marks)),
			mapped->requests, allocate(MAX_REQUESTS * sizeof(uint64_t)), mapped->traffic, mapped->tags,
			MAX_COMMS, MAX_REQUESTS, MAX_TRAFFIC,
		};
	}
	if (mapped->annex.large)
		mapped->annex.large = large ? LARGE_IN_USE : LARGE_FITS;
	mapped->annex.exact_tags = 1;
	if (!tables.marks || !tables.posts || !open_requests() || !open_traffic())
		return false;
	page = mapped;
	return true;
}

// With no memory to be had, a store of ours would raise SIGBUS, where one by the kernel only fails.
static bool touch_unused(word address)
{
	if (sys(getcpu, address, NULL, NULL) < 0)
		return false;
	*(volatile uint32_t *)address = 0;
	return true;
}

// has_memory is for the first entry of a table that has not been used yet.
bool has_memory(const void *table, uint32_t slot, size_t size)
{
	enum { SMALLEST_PAGE = 4096 };
	word start = (word)table + slot * size, last_page = (start + size - 1) & -(word)SMALLEST_PAGE;
	return (slot > 0 || touch_unused(start)) && (last_page < start || touch_unused(last_page));
}

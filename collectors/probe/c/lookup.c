// Finding a symbol without libdl. Before glibc 2.34 dlsym is in that library, and a
// preloaded one that asks for it keeps programs from starting in an image that lacks it.
#include "libc.h"

struct tables {
	const ElfW(Sym) *symbols;
	const char *names;
	const uint16_t *versions;
	const uint32_t *gnu_hash, *hash;
};

static struct tables tables_of(const struct dl_phdr_info *object)
{
	struct tables tables = {0};
	for (int i = 0; i < object->dlpi_phnum; i++) {
		if (object->dlpi_phdr[i].p_type != PT_DYNAMIC)
			continue;
		for (const ElfW(Dyn) *entry = (void *)(object->dlpi_addr + object->dlpi_phdr[i].p_vaddr); entry->d_tag; entry++) {
			// glibc has added the object's address to most of these, and musl to none.
			void *table = (void *)(entry->d_un.d_ptr + (entry->d_un.d_ptr < object->dlpi_addr ? object->dlpi_addr : 0));
			if (entry->d_tag == DT_SYMTAB)
				tables.symbols = table;
			else if (entry->d_tag == DT_STRTAB)
				tables.names = table;
			else if (entry->d_tag == DT_VERSYM)
				tables.versions = table;
			else if (entry->d_tag == DT_GNU_HASH)
				tables.gnu_hash = table;
			else if (entry->d_tag == DT_HASH)
				tables.hash = table;
		}
	}
	return tables;
}

// Only a symbol's default version counts, as for dlsym.
static bool defines(const struct tables *tables, uint32_t index, const char *name)
{
	const ElfW(Sym) *symbol = &tables->symbols[index];
	return symbol->st_shndx != SHN_UNDEF && ELF64_ST_TYPE(symbol->st_info) <= STT_FUNC &&
	       !(tables->versions && (tables->versions[index] & 0x8000)) && equal(tables->names + symbol->st_name, name);
}

// index_of is 0 for a name that the object does not define.
static uint32_t index_of(const struct tables *tables, const char *name)
{
	const uint32_t *gnu = tables->gnu_hash;
	if (!gnu || !gnu[0]) {
		for (uint32_t index = 1; tables->hash && index < tables->hash[1]; index++)
			if (defines(tables, index, name))
				return index;
		return 0;
	}
	uint32_t hash = 5381;
	for (const char *c = name; *c; c++)
		hash = hash * 33 + (unsigned char)*c;
	const uint32_t *buckets = gnu + 4 + 2 * gnu[2], *chains = buckets + gnu[0] - gnu[1];
	for (uint32_t index = buckets[hash % gnu[0]]; index; index = chains[index] & 1 ? 0 : index + 1)
		if (defines(tables, index, name))
			return index;
	return 0;
}

struct search {
	const char *name;
	bool passing; // until the probe has gone by
	struct found found;
};

static int search_object(struct dl_phdr_info *object, size_t size, void *data)
{
	(void)size;
	extern const char __ehdr_start[] __attribute__((visibility("hidden")));
	struct search *search = data;
	bool ours = object->dlpi_addr == (uintptr_t)__ehdr_start, passing = search->passing;
	search->passing = passing && !ours;
	struct tables tables = tables_of(object);
	uint32_t index = search->name && !passing ? index_of(&tables, search->name) : 0;
	if (search->name ? index : ours)
		search->found = (struct found){(void *)(object->dlpi_addr + tables.symbols[index].st_value), object->dlpi_name};
	return search->found.object != NULL;
}

// look_up goes through all objects in the order of their loading, or those after the
// probe. With no name it finds the probe itself.
struct found look_up(const char *name, bool after_probe)
{
	struct search search = {.name = name, .passing = after_probe};
	dl_iterate_phdr(search_object, &search);
	return search.found;
}

// Strings, hashes and environments.
#include "system.h"

// The compiler may call these two of its own accord.
__attribute__((used)) void *memset(void *to, int byte, size_t size)
{
	for (size_t i = 0; i < size; i++)
		((char *)to)[i] = byte;
	return to;
}

__attribute__((used)) void *memcpy(void *to, const void *from, size_t size)
{
	for (size_t i = 0; i < size; i++)
		((char *)to)[i] = ((const char *)from)[i];
	return to;
}

size_t length(const char *string)
{
	size_t size = 0;
	while (string[size])
		size++;
	return size;
}

// after_prefix returns the rest of the string, or NULL if it starts otherwise.
const char *after_prefix(const char *string, const char *prefix)
{
	while (*prefix)
		if (*string++ != *prefix++)
			return NULL;
	return string;
}

// after_text returns what follows the first text in the string, or NULL.
const char *after_text(const char *string, const char *text)
{
	for (;; string++) {
		const char *rest = after_prefix(string, text);
		if (rest || !*string)
			return rest;
	}
}

uint64_t number_after(const char *string, const char *label)
{
	const char *rest = after_text(string, label);
	return rest ? parse_number(rest) : 0;
}

// put copies a string, and returns where the copy's NUL is.
char *put(char *to, const char *string)
{
	size_t size = length(string);
	return (char *)memcpy(to, string, size + 1) + size;
}

bool equal(const char *a, const char *b)
{
	const char *rest = after_prefix(a, b);
	return rest && !*rest;
}

bool has_any_prefix(const char *string, const char *list)
{
	FOR_EACH(prefix, list)
		if (after_prefix(string, prefix))
			return true;
	return false;
}

void copy_string(char *to, size_t size, const char *from)
{
	size_t i = 0;
	for (; i < size - 1 && from[i]; i++)
		to[i] = from[i];
	to[i] = 0;
}

void append(struct text *text, const char *string)
{
	size_t size = length(string);
	if (size >= sizeof text->chars - text->size) {
		text->cut = true;
		return;
	}
	memcpy(text->chars + text->size, string, size + 1);
	text->size += size;
}

void append_number(struct text *text, uint64_t number)
{
	char digits[21] = {0};
	char *first = &digits[20];
	do
		*--first = '0' + number % 10;
	while (number /= 10);
	append(text, first);
}

uint64_t parse_number(const char *string)
{
	uint64_t number = 0;
	for (; *string >= '0' && *string <= '9'; string++)
		number = number * 10 + (*string - '0');
	return number;
}

// mix must give the same result in all ranks: communicator ids are made with it.
uint64_t mix(uint64_t hash, uint64_t value)
{
	hash = (hash ^ hash >> 31) * 0x9e3779b97f4a7c15 + value + 1;
	hash = (hash ^ hash >> 29) * 0xbf58476d1ce4e5b9;
	return hash ^ hash >> 32;
}

uint64_t mix_string(uint64_t hash, const char *string)
{
	for (; *string; string++)
		hash = mix(hash, (unsigned char)*string);
	return mix(hash, 0);
}

static const char *value_of(const char *entry, const char *name)
{
	const char *rest = after_prefix(entry, name);
	return rest && *rest == '=' ? rest + 1 : NULL;
}

// variable returns "" for one that is not set.
const char *variable(char **env, const char *name)
{
	for (; env && *env; env++)
		if (value_of(*env, name))
			return value_of(*env, name);
	return "";
}

// with_variable returns a copy of env with name set, or removed if value is
// NULL. It stands in for setenv, which shells replace with one that does not
// work before their main. Out of memory, it returns env.
char **with_variable(char **env, const char *name, const char *value)
{
	size_t count = 0;
	while (env[count])
		count++;
	char **copy = allocate((count + 2) * sizeof *copy + length(name) + (value ? length(value) : 0) + 2);
	if (!copy)
		return env;
	char **next = copy;
	for (size_t i = 0; i < count; i++)
		if (!value_of(env[i], name))
			*next++ = env[i];
	if (value) {
		*next = (char *)(copy + count + 2);
		put(put(put(*next, name), "="), value);
	}
	return copy;
}

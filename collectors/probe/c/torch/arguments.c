// The size of a method's tensors, and its root or peer.
#include "torch.h"

// By ScalarType, whose numbers are in saved models and so never change. 0 is not known.
static const uint8_t element_bytes[] = {1, 1, 2, 4, 8, 2, 4, 8, 4, 8, 16, 1, [15] = 2, [23] = 1, 1, 1, 1, 2, 4, 8};

// These are of torch's C interface, from 2.2 or so. Each returns 0 for success.
static function get_numel, get_dtype;

static RARE bool can_measure(void)
{
	static bool tried;
	if (!tried) {
		tried = true;
		get_dtype = find_function("aoti_torch_get_dtype");
		STORE(get_numel, get_dtype ? find_function("aoti_torch_get_numel") : NULL);
	}
	return LOAD(get_numel);
}

// bytes_of is -1 if that is not known.
int64_t bytes_of(const word *arguments, enum data data)
{
	if (data == DATA_NONE || (unlikely(!LOAD(get_numel)) && !can_measure()))
		return -1;
	// A tensor is one pointer, and a vector of them starts with its two ends.
	const word *tensor = (word *)arguments[data == DATA_LIST1 || data == DATA_TENSOR1 ? 1 : 2], *end = tensor + 1;
	if (data == DATA_LIST1 || data == DATA_LIST2) {
		end = (word *)tensor[1];
		tensor = (word *)tensor[0];
	}
	int64_t bytes = 0;
	for (; tensor < end; tensor++) {
		int64_t count;
		uint32_t type;
		if (get_numel(tensor, &count) || get_dtype(tensor, &type) || type >= COUNT(element_bytes) || !element_bytes[type])
			return -1;
		bytes += count * element_bytes[type];
	}
	return bytes;
}

// A reduce's options start with a ReduceOp, of four words or five. The root, a zero
// and an unset timeout follow it.
static int64_t root_of_reduce(const int64_t *options)
{
	for (int words = 4; words <= 5; words++)
		if (options[words + 1] == 0 && options[words + 2] == -1)
			return options[words];
	return NONE;
}

int peer_in(const word *arguments, enum peer peer, int size)
{
	int64_t found = NONE;
	if (peer == PEER_ANY)
		return ANY;
	if (peer == PEER_INT2)
		found = (int)arguments[2];
	else if (peer == PEER_REDUCE2)
		found = root_of_reduce((int64_t *)arguments[2]);
	else if (peer != PEER_NONE)
		found = *(int64_t *)arguments[peer == PEER_OPTIONS2 ? 2 : 3];
	return found >= 0 && found < size ? found : NONE;
}

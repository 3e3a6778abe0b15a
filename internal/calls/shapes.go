package calls

import (
	"cmp"
	"strings"

	"github.com/rankwatch/rankwatch/internal/wire"
)

// Needs says without which members the standard lets no collective end. It need
// not synchronise otherwise, though a library may have it do so.
type Needs uint8

// Those that speak of data hold only if the call moves some.
const (
	NeedsNobody        Needs = iota
	NeedsAll                 // whatever it moves
	NeedsDataOfAll           // each member's result depends on all
	NeedsDataOfRoot          // the root itself needs nobody
	RootNeedsDataOfAll       // the others need nobody
)

// Sizes says how the bytes that members record of one collective must relate.
type Sizes uint8

// The relations.
const (
	AnySizes      Sizes = iota
	EqualSizes          // each records the same
	BalancedSizes       // each records what it sends less what it expects, and those add up to zero
)

// Again has the C expressions of a test that repeats the one before: how many requests and
// statuses it has, whether it has completed any, and what finishes those.
type Again struct{ Requests, Statuses, Completed, Finish string }

// Shape is what a family of calls does, and how it is recorded.
type Shape struct {
	// Kind is what a thread inside the call is doing. Starts is the kind of the
	// operation behind the request that it returns, if it returns one.
	Kind, Starts wire.Kind
	// Polls is set for a call that returns at once, with or without success.
	Polls bool
	// MayReturnAtOnce is set for any other that need not wait for its operation.
	MayReturnAtOnce bool
	// Needs and Sized are those of a collective. One that is sized can take long
	// with nobody absent, and has its bytes recorded.
	Needs Needs
	Sized bool
	Sizes Sizes
	// MayPoll is set for a call that Before may find to be part of polling a window, and then sets polls.
	MayPoll bool
	// Registers is set for a call that gives the library a function of the program's.
	Registers bool

	// Always, Before and After are C statements. The first runs even inside
	// another MPI call; the others run around the real call, After only if it
	// succeeded. In them $name is an argument as its proper type (see operand
	// in the generator), and a bare name is the machine word.
	Always, Before, After string
	// Again is set for a test of requests.
	Again Again

	// The shapes of the i and p forms.
	nonBlocking, persistent string
}

const (
	begin           = "begin(thread, call);"
	beginCollective = "begin_collective(thread, call, $comm, $root);"
	outgoing        = "$comm, $count, type, dest, tag"
	incoming        = "$comm, $count2, $type2, source, $tag2"
	sendOp          = "describe_message(&thread->ops[SEND], " + outgoing + ");"
	receiveOp       = "describe_message(&thread->ops[RECEIVE], " + incoming + ");"
	probeOp         = "describe_message(&thread->ops[RECEIVE], $comm, -1, 0, source, tag);"
	keepStatus      = " struct statuses own; status = status_for(thread, status, &own);"
	countSend       = " count_send(&thread->ops[SEND]);"
	countReceive    = "count_receive(&thread->ops[RECEIVE], status);"
	beginPoll       = "begin_poll(thread, call);"
)

// Ordered reports whether the call takes a position among its communicator's collectives.
func (s Shape) Ordered() bool { return strings.Contains(s.Before, "begin_collective") }

func shapes() map[string]Shape {
	all := map[string]Shape{
		"local":       {Kind: wire.Local, Before: begin, nonBlocking: "opaque"},
		"session_end": {Kind: wire.Collective, Before: "begin_unordered(thread, call); forget_session(session);"},
		"one_sided":   {Kind: wire.OneSided, Before: "describe_access(thread, $comm, $target); " + begin},
		"ione_sided": {
			Kind: wire.OneSided, Starts: wire.OneSided,
			Before: "describe_access(thread, $comm, $target); " + begin,
			After:  "track(thread, request, call, &thread->ops[SEND], OTHER);",
		},
		"init": {
			Kind: wire.Init, Needs: NeedsAll, Always: "start_recording();",
			Before: "begin_init(thread, call);", After: "end_init();",
		},
		"session": {
			Kind: wire.Init, Always: "start_recording();",
			Before: "begin_init(thread, call);", After: "end_session_init(session);",
		},
		"finalize":  {Kind: wire.Finalize, Before: "begin_finalize(thread, call);", After: "end_finalize();"},
		"type_free": {Always: "forget_handles();"},
		"abort":     {Always: "begin_abort(site, $code);"},
		// resolve notes the first use of these, whether from C or from Fortran.
		"new_callback": {Registers: true},
		"new_handler":  {Registers: true, Always: "handler = watched_handler(handler);"},
		"set_handler":  {Kind: wire.Local, Before: begin, After: "note_escape(ESCAPE_ERRORS);"},
	}
	addFetches(all)
	addCollectives(all)
	addConstructors(all)
	addMessages(all)
	addRequests(all)
	return all
}

func addFetches(all map[string]Shape) {
	const place = "place, $count, type"
	for name, polls := range map[string]string{
		"fetch":       "fetches_again(thread, " + place + ")",
		"fetch_op":    "adds_nothing(op, buffer, $count2, $type2, frame) && fetches_again(thread, " + place + ")",
		"window_sync": "is_between_fetches(thread)",
	} {
		all[name] = Shape{
			Kind: wire.OneSided, MayPoll: true,
			Before: "describe_access(thread, $comm, $target); bool polls = " + polls + "; begin_access(thread, call, polls);",
			After:  "if (polls) end_fetch(thread, call);",
		}
	}
	for _, name := range []string{"fetch", "fetch_op"} {
		shape := all[name]
		shape.Starts = wire.OneSided
		shape.After += " local.fetch_request = handle_at(request, 0); " + all["ione_sided"].After
		all["i"+name] = shape
	}
}

// addCollectives has the bytes that pass through a rank as C expressions. They
// must not touch an argument that is significant only at the root, or only elsewhere.
func addCollectives(all map[string]Shape) {
	const (
		one     = "data_of(on, $count, type)"
		each    = "data_of_each(on, $count, type)"
		each2   = "data_of_each(on, $count2, type2)"
		listed  = "data_listed(on, peers_of(on), counts, $width, type)"
		listed2 = "data_listed(on, peers_of(on), counts, $width, type2)"
		equal   = "balance(bytes, 0)"
	)
	rooted := func(atRoot, elsewhere string) string {
		return "$root < 0 ? 0 : is_root(on, $root) ? " + atRoot + " : " + elsewhere
	}
	own := func(datatype string) string { return "data_of_own(on, counts, $width, " + datatype + ")" }
	for name, c := range map[string]struct {
		needs       Needs
		bytes, mark string
		reduces     bool
	}{
		"collective": {needs: NeedsNobody},
		"neighbour":  {needs: NeedsNobody},
		"barrier":    {needs: NeedsAll},
		"fence":      {needs: NeedsDataOfAll, bytes: "(int)assertions ? 0 : -1"}, // with an assertion it need not be a barrier
		"bcast":      {NeedsDataOfRoot, "$root < 0 ? 0 : " + one, equal, false},
		"scatter":    {NeedsDataOfRoot, rooted(each, each2), equal, false},
		"scatterv": {NeedsDataOfRoot, rooted(listed, "data_of(on, $count2, type2)"),
			rooted("balance(bytes, "+own("type")+")", "balance(0, bytes)"), false},
		"gather":    {RootNeedsDataOfAll, rooted(each2, each), equal, false},
		"gatherv":   {NeedsNobody, rooted(listed2, one), rooted("balance("+own("type2")+", bytes)", equal), false},
		"reduce":    {RootNeedsDataOfAll, "$root < 0 ? 0 : " + one, equal, true},
		"exchange":  {NeedsDataOfAll, each, equal, false},
		"exchangev": {NeedsNobody, listed, equal, false},
		"alltoallv": {NeedsNobody, listed,
			"balance(buffer == abi.in_place ? -1 : data_listed(on, peers_of(on), counts2, $width, type2), bytes)", false},
		"exchangew":    {needs: NeedsNobody, bytes: "data_of_types(on, counts, $width, types)"},
		"allreduce":    {NeedsDataOfAll, one, equal, true},
		"reduce_block": {NeedsDataOfAll, each, equal, true},
		"reducev":      {NeedsNobody, "data_listed(on, on->size, counts, $width, type)", equal, true},
		"scan":         {NeedsNobody, one, equal, true},
	} {
		shape := Shape{Kind: wire.Collective, Needs: c.needs, Sized: c.bytes != "", Before: beginCollective}
		if name == "neighbour" {
			shape.Kind = wire.Neighbour
		}
		moved, mark := "bytes", cmp.Or(c.mark, "UNSIZED")
		if c.reduces {
			moved = "reduced(bytes)"
		}
		if c.mark == equal {
			shape.Sizes = EqualSizes
		} else if c.mark != "" {
			shape.Sizes = BalancedSizes
		}
		if shape.Sized {
			shape.Before = "struct comm *on = find_comm($comm); int64_t bytes = " + c.bytes + "; size_collective(thread, on, " + moved + ");" +
				" begin_collective_on(thread, call, on, $root, " + mark + ");"
		}
		started := shape
		started.Kind, started.Starts, started.After = wire.Local, shape.Kind, "track_collective(thread, request, call, 0);"
		shape.nonBlocking, shape.persistent = "i"+name, name+"_init"
		all[name], all["i"+name] = shape, started
		all[name+"_init"] = Shape{
			Kind: shape.Kind, Starts: shape.Kind,
			Before: beginCollective, After: "track_collective(thread, request, call, PERSISTENT);",
		}
	}
}

func addConstructors(all map[string]Shape) {
	const (
		duplicate = "add_duplicate(thread, call, $comm, key_at(made), NULL);"
		unordered = "begin_unordered(thread, call);"
	)
	for name, after := range map[string]string{
		"duplicate":   duplicate,
		"constructor": "add_child(thread, call, $comm, made);",
		"spawn":       "add_spawned(thread, call, made);",
		"connect":     "add_connected(thread, call, made);",
		"bridge":      "add_by_members(call, 0, made);",
		"file_open":   "add_duplicate(thread, call, $comm, file_key(*(word *)made), (const char *)name);",
	} {
		all[name] = Shape{Kind: wire.Collective, Before: beginCollective, After: after}
	}
	// A split needs each member's colour. A bridge, like a spawn, has all agree on a context.
	for name, like := range map[string]string{"split": "constructor", "bridge": "bridge", "spawn": "spawn", "connect": "connect"} {
		shape := all[like]
		shape.Needs = NeedsAll
		all[name] = shape
	}
	all["iduplicate"] = Shape{
		Kind: wire.Local, Starts: wire.Collective,
		Before: beginCollective, After: duplicate + " track_collective(thread, request, call, 0);",
	}
	all["from_group"] = Shape{
		Kind: wire.Collective, Before: unordered,
		After: "add_by_members(call, mix(find_comm($comm)->id, (int)tag), made);",
	}
	all["from_label"] = Shape{
		Kind: wire.Collective, Before: unordered,
		After: "add_by_members(call, mix_string(0, (const char *)label), made);",
	}
	// A handle must be forgotten even when a callback frees it: it will be reused.
	const beginFree = "begin_collective_on(thread, call, comm, NONE, UNSIZED);"
	all["destructor"] = Shape{
		Kind: wire.Collective, Before: beginFree + " expect_destructors(thread);",
		Always: "struct comm *comm = retire_comm(recording && freed ? key_at(freed) : 0);",
	}
	free := all["destructor"]
	free.MayReturnAtOnce = true
	all["comm_free"] = free
	all["file_close"] = Shape{
		Kind: wire.Collective, Before: beginFree,
		Always: "struct comm *comm = retire_comm(recording && freed ? file_key(*(word *)freed) : 0);",
	}
	all["set_name"] = Shape{Kind: wire.Local, Before: begin, After: "name_comm($comm, (const char *)name);"}
}

func addMessages(all map[string]Shape) {
	all["send"] = Shape{Kind: wire.Send, Before: sendOp + countSend + " " + begin, nonBlocking: "isend", persistent: "send_init"}
	buffered := all["send"]
	buffered.MayReturnAtOnce = true
	all["bsend"] = buffered
	all["receive"] = Shape{
		Kind: wire.Receive, Before: receiveOp + keepStatus + " " + begin, After: countReceive,
		nonBlocking: "ireceive", persistent: "receive_init",
	}
	all["sendrecv"] = Shape{
		Kind: wire.WaitAll, Before: sendOp + " " + receiveOp + countSend + keepStatus + " " + begin, After: countReceive,
		nonBlocking: "isendrecv",
	}
	starts := func(kind wire.Kind, message, flags string) Shape {
		return Shape{Kind: wire.Local, Starts: kind, Before: begin, After: "track_message(thread, request, call, " + flags + ", " + message + ");"}
	}
	all["isend"] = starts(wire.Send, outgoing, "SENDS")
	all["send_init"] = starts(wire.Send, outgoing, "SENDS | PERSISTENT")
	all["ireceive"] = starts(wire.Receive, incoming, "RECEIVES")
	all["receive_init"] = starts(wire.Receive, incoming, "RECEIVES | PERSISTENT")
	// MPICH leaves this request's status empty, so its source cannot be learned.
	both := starts(wire.Receive, incoming, "RECEIVES | NO_STATUS")
	both.Before = sendOp + countSend + " " + begin
	all["isendrecv"] = both

	all["probe"] = Shape{Kind: wire.Receive, Before: probeOp + " " + begin}
	all["mprobe"] = Shape{Kind: wire.Receive, Before: probeOp + keepStatus + " " + begin, After: countReceive}
	const polledProbe = "describe_polled_probe(thread, $comm, source, tag);"
	all["iprobe"] = Shape{
		Kind: wire.Receive, Polls: true,
		Before: polledProbe + " " + beginPoll, After: "end_poll(thread, call, $flag);",
	}
	all["improbe"] = Shape{
		Kind: wire.Receive, Polls: true,
		Before: polledProbe + keepStatus + " " + beginPoll,
		After:  "end_poll(thread, call, $flag); if ($flag) " + countReceive,
	}
}

func addRequests(all map[string]Shape) {
	all["opaque"] = Shape{Kind: wire.Local, Starts: wire.Local, Before: begin, After: "track(thread, request, call, NULL, OTHER);"}
	all["opaque_init"] = Shape{Kind: wire.Local, Starts: wire.Local, Before: begin, After: "track(thread, request, call, NULL, PERSISTENT);"}
	all["start"] = Shape{Kind: wire.Local, Before: begin, After: "start_requests($count, request);"}
	all["request_free"] = Shape{Kind: wire.Local, Before: begin + " free_request(request);"}
	all["cancel"] = Shape{Kind: wire.Local, Before: begin + " cancel_request(request);"}

	for name, wait := range map[string]struct {
		kind                          wire.Kind
		statuses, completed, finished string
	}{
		"all":  {wire.WaitAll, "$count", "$flag", "finish_all(wait, status, $flag)"},
		"any":  {wire.WaitAny, "1", "$flag", "finish_some(wait, request, status, $flag, (int *)index)"},
		"some": {wire.WaitAny, "$count", "(*(int *)done != 0)", "finish_some(wait, request, status, *(int *)done, (int *)indices)"},
	} {
		mark := " struct wait wait = mark_requests(thread, $count, request); struct statuses own;" +
			" status = statuses_for(wait, status, " + wait.statuses + ", &own);"
		waits := Shape{Kind: wait.kind, Before: begin + mark, After: wait.finished + ";"}
		tests, succeeded := beginPoll+mark, wait.finished
		if name == "all" { // to complete the request of a poll of a window is part of that poll
			const awaitsFetch = "bool polls = awaits_fetch(thread, $count, request); "
			waits.MayPoll, waits.Before = true, awaitsFetch+"begin_access(thread, call, polls);"+mark
			tests, succeeded = awaitsFetch+tests, succeeded+" && !polls"
		}
		all["wait_"+name] = waits
		all["test_"+name] = Shape{
			Kind: wait.kind, Polls: true, Before: tests, Again: Again{"$count", wait.statuses, wait.completed, wait.finished},
			After: "end_test(thread, call, wait, " + succeeded + "); if (!" + wait.completed + ") remember_poll(thread, wait, $count, request);",
		}
	}
	// A peek is a test that completes nothing.
	peek := func(kind wire.Kind, handles, succeeded string) Shape {
		return Shape{
			Kind: kind, Polls: true,
			Before: beginPoll + " struct wait wait = mark_requests(thread, $count, " + handles + ");",
			After:  "finish_all(wait, 0, false); end_test(thread, call, wait, " + succeeded + ");",
		}
	}
	all["peek"] = peek(wire.WaitAll, "(word)&handle", "$flag")
	all["peek_all"] = peek(wire.WaitAll, "request", "$flag")
	all["peek_any"] = peek(wire.WaitAny, "request", "$flag")
	all["peek_some"] = peek(wire.WaitAny, "request", "*(int *)done > 0")
	all["test_flag"] = Shape{
		Kind: wire.WaitAll, Polls: true,
		Before: beginPoll + " thread->missed = stamp(thread);", After: "end_poll(thread, call, $flag);",
	}
}

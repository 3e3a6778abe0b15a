package calls

import "github.com/rankwatch/rankwatch/collectors/wire"

// Shape is what a family of calls does, and how it is recorded.
type Shape struct {
	// Kind is what a thread inside the call is doing. Starts is the kind of the
	// operation behind the request that it returns, if it returns one.
	Kind, Starts wire.Kind
	// Polls is set for a call that returns at once, with or without success.
	Polls bool

	// Always, Before and After are C statements. The first runs even inside
	// another MPI call; the others run around the real call, After only if it
	// succeeded. In them $name is an argument as its proper type (see operand
	// in the generator), and a bare name is the machine word.
	Always, Before, After string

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

func shapes() map[string]Shape {
	all := map[string]Shape{
		"local":       {Kind: wire.Local, Before: begin, nonBlocking: "opaque"},
		"session_end": {Kind: wire.Collective, Before: "begin_unordered(thread, call); forget_session(session);"},
		"one_sided":   {Kind: wire.OneSided, Before: "describe_access(thread, $comm, $target); " + begin},
		"ione_sided": {
			Kind: wire.OneSided, Starts: wire.OneSided,
			Before: "describe_access(thread, $comm, $target); " + begin,
			After:  "track(request, call, &thread->ops[SEND], OTHER);",
		},
		"init": {
			Kind: wire.Init, Always: "start_recording();",
			Before: "begin_init(thread, call);", After: "end_init();",
		},
		"session": {
			Kind: wire.Init, Always: "start_recording();",
			Before: "begin_init(thread, call);", After: "end_session_init(session);",
		},
		"finalize":  {Kind: wire.Finalize, Before: "begin_finalize(thread, call);", After: "end_finalize();"},
		"type_free": {Always: "forget_handles();"},
	}
	addCollectives(all)
	addConstructors(all)
	addMessages(all)
	addRequests(all)
	return all
}

func addCollectives(all map[string]Shape) {
	for name, kind := range map[string]wire.Kind{"collective": wire.Collective, "neighbour": wire.Neighbour} {
		all[name] = Shape{Kind: kind, Before: beginCollective, nonBlocking: "i" + name, persistent: name + "_init"}
		all["i"+name] = Shape{
			Kind: wire.Local, Starts: kind,
			Before: beginCollective, After: "track_collective(thread, request, call, 0);",
		}
		all[name+"_init"] = Shape{
			Kind: kind, Starts: kind,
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
		"constructor": "add_child(thread, call, made);",
		"bridge":      "add_by_members(call, 0, made);",
		"file_open":   "add_duplicate(thread, call, $comm, file_key(*(word *)made), (const char *)name);",
	} {
		all[name] = Shape{Kind: wire.Collective, Before: beginCollective, After: after}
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
	const beginFree = "begin_collective_on(thread, call, comm, NONE);"
	all["destructor"] = Shape{
		Kind: wire.Collective, Before: beginFree,
		Always: "struct comm *comm = retire_comm(recording && freed ? key_at(freed) : 0);",
	}
	all["file_close"] = Shape{
		Kind: wire.Collective, Before: beginFree,
		Always: "struct comm *comm = retire_comm(recording && freed ? file_key(*(word *)freed) : 0);",
	}
	all["set_name"] = Shape{Kind: wire.Local, Before: begin, After: "name_comm($comm, (const char *)name);"}
}

func addMessages(all map[string]Shape) {
	all["send"] = Shape{Kind: wire.Send, Before: sendOp + countSend + " " + begin, nonBlocking: "isend", persistent: "send_init"}
	all["receive"] = Shape{
		Kind: wire.Receive, Before: receiveOp + keepStatus + " " + begin, After: countReceive,
		nonBlocking: "ireceive", persistent: "receive_init",
	}
	all["sendrecv"] = Shape{
		Kind: wire.WaitAll, Before: sendOp + " " + receiveOp + countSend + keepStatus + " " + begin, After: countReceive,
		nonBlocking: "isendrecv",
	}
	starts := func(kind wire.Kind, message, flags string) Shape {
		return Shape{Kind: wire.Local, Starts: kind, Before: begin, After: "track_message(request, call, " + flags + ", " + message + ");"}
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
	all["opaque"] = Shape{Kind: wire.Local, Starts: wire.Local, Before: begin, After: "track(request, call, NULL, OTHER);"}
	all["opaque_init"] = Shape{Kind: wire.Local, Starts: wire.Local, Before: begin, After: "track(request, call, NULL, PERSISTENT);"}
	all["start"] = Shape{Kind: wire.Local, Before: begin, After: "start_requests($count, request);"}
	all["request_free"] = Shape{Kind: wire.Local, Before: begin + " free_request(request);"}
	all["cancel"] = Shape{Kind: wire.Local, Before: begin + " cancel_request(request);"}

	for name, wait := range map[string]struct {
		kind               wire.Kind
		statuses, finished string
	}{
		"all":  {wire.WaitAll, "$count", "finish_all(wait, status, $flag)"},
		"any":  {wire.WaitAny, "1", "finish_some(wait, request, status, $flag, (int *)index)"},
		"some": {wire.WaitAny, "$count", "finish_some(wait, request, status, *(int *)done, (int *)indices)"},
	} {
		mark := " struct wait wait = mark_requests(thread, $count, request); struct statuses own;" +
			" status = statuses_for(wait, status, " + wait.statuses + ", &own);"
		all["wait_"+name] = Shape{Kind: wait.kind, Before: begin + mark, After: wait.finished + ";"}
		all["test_"+name] = Shape{
			Kind: wait.kind, Polls: true,
			Before: beginPoll + mark, After: "end_test(thread, call, wait, " + wait.finished + ");",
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

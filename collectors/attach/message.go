// Package attach watches a job that was launched without the probe.
//
// A Session, on the machine where the user is, starts an agent on each of the
// job's nodes through the scheduler or ssh, and talks to it over that command's
// stdin and stdout. So nodes need no token, no open port and no route to the server.
//
// An agent first lists the ranks that it finds. It is then told which launch to
// watch, and sends a heartbeat and stacks each second until its stdin closes or
// its ranks have gone.
package attach

import (
	"bufio"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/rankwatch/rankwatch/internal/wire"
)

// message is what an agent says.
type message struct {
	Node string `json:"node"` // as the node calls itself
	// Asked is the name by which the agent's node was asked for.
	Asked string `json:"asked"`
	// Found is in the first message, and Batch and Stacks are in all others.
	Found   []launchPart  `json:"found,omitempty"`
	Batch   []byte        `json:"batch,omitempty"`  // an encoded wire.Batch of one roster and one frame
	Stacks  []byte        `json:"stacks,omitempty"` // an encoded wire.StackReport
	Watched time.Duration `json:"watched_ns,omitempty"`
}

// launchPart is one node's part of a launch.
type launchPart struct {
	Job    wire.Job    `json:"job"`
	Roster wire.Roster `json:"roster"`
	Probed bool        `json:"probed,omitempty"`
}

// A message travels as lines of "rankwatch SENDER MARK BASE64". They are short
// because srun mixes the longer lines of different nodes, and marked because
// login scripts print on the same stream.
const (
	linePrefix      = "rankwatch"
	lineBytes       = 600
	markMore        = "+"
	markLast        = "."
	maxMessageBytes = 16 << 20
)

func writeMessage(w io.Writer, sender string, m message) error {
	text, _ := json.Marshal(m) // it has only text and numbers
	out := bufio.NewWriter(w)
	pieces := slices.Collect(slices.Chunk(text, lineBytes))
	for i, piece := range pieces {
		mark := markMore
		if i == len(pieces)-1 {
			mark = markLast
		}
		// The first newline ends whatever a login script left open.
		_, _ = fmt.Fprintf(out, "\n%s %s %s %s\n", linePrefix, sender, mark, base64.StdEncoding.EncodeToString(piece))
	}
	return out.Flush()
}

// readMessages calls deliver for each whole message, until r ends.
func readMessages(r io.Reader, deliver func(message)) {
	partial := map[string][]byte{} // by sender
	lines := bufio.NewScanner(r)
	lines.Buffer(nil, 1<<20)
	for lines.Scan() {
		fields := strings.Fields(lines.Text())
		if len(fields) != 4 || fields[0] != linePrefix {
			continue
		}
		sender := fields[1]
		text, err := base64.StdEncoding.AppendDecode(partial[sender], []byte(fields[3]))
		delete(partial, sender)
		if err != nil || len(text) > maxMessageBytes {
			continue
		}
		var m message
		if fields[2] == markMore {
			partial[sender] = text
		} else if json.Unmarshal(text, &m) == nil {
			deliver(m)
		}
	}
	_, _ = io.Copy(io.Discard, r) // after an endless line, so that the writer does not block
}

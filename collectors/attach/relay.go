package attach

import (
	"context"
	"math/rand/v2"
	"slices"
	"strconv"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/rankwatch/rankwatch/collectors/stacks"
	"github.com/rankwatch/rankwatch/collectors/uplink"
	"github.com/rankwatch/rankwatch/internal/wire"
)

const (
	// requestsAtOnce bounds the relay's requests to the server.
	requestsAtOnce = 8
	sendTimeout    = 5 * time.Second
)

// relay speaks to the server for all of a session's agents. Frames stand alone,
// so one that cannot be sent is simply replaced by the next.
type relay struct {
	session *Session
	link    *uplink.Link
	// launch is new for each session, because the last one ended its own.
	launch      string
	incarnation uint64
	sent        sync.Map // by node, the last Node that the server has
}

// Relay sends a watched launch to the server and answers its requests for
// stacks, until ctx ends or the agents have left. It calls trouble when sending
// begins to fail.
func (s *Session) Relay(ctx context.Context, link *uplink.Link, launch Launch, trouble func(error)) {
	r := &relay{session: s, link: link, incarnation: rand.Uint64()}
	r.launch = launch.Key + "@attach-" + strconv.FormatUint(r.incarnation>>40, 16)

	var orders sync.WaitGroup
	defer orders.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	orders.Go(func() { stacks.EachOrder(ctx, link, func(order wire.Order) { r.answer(ctx, order) }) })

	ticker := time.NewTicker(Interval / 4)
	defer ticker.Stop()
	for failing := false; ; {
		last := ctx.Err() != nil || s.Over()
		err := r.sendFrames(context.WithoutCancel(ctx), last)
		if err != nil && !failing {
			trouble(err)
		}
		if failing = err != nil; last {
			return
		}
		select {
		case <-ticker.C:
		case <-ctx.Done():
		}
	}
}

// sendFrames sends what is new. The last frames are marked final, or the server
// would take the nodes for lost.
func (r *relay) sendFrames(ctx context.Context, last bool) error {
	ctx, cancel := context.WithTimeout(ctx, sendTimeout)
	defer cancel()
	var group errgroup.Group
	group.SetLimit(requestsAtOnce)
	for _, node := range r.session.Nodes() {
		if last && !node.Frame.Final {
			node.Frame.Final = true
			node.Frame.Seq++
			node.Frame.At += time.Since(node.HeardAt)
			node.HeardAt = time.Now()
		}
		group.Go(func() error { return r.sendFrame(ctx, node) })
	}
	return group.Wait()
}

func (r *relay) sendFrame(ctx context.Context, node Node) error {
	value, _ := r.sent.Load(node.Name)
	before, _ := value.(Node)
	if node.Frame.Seq <= before.Frame.Seq {
		return nil
	}
	node.Roster.Launch, node.Frame.Launch = r.launch, r.launch
	batch := wire.Batch{Node: node.Name, Incarnation: r.incarnation, Now: node.Frame.At + time.Since(node.HeardAt), Frames: []wire.Frame{node.Frame}}
	if node.Roster.Source != before.Roster.Source || node.Roster.Note != before.Roster.Note { // nothing else in it changes
		batch.Rosters = []wire.Roster{node.Roster}
	}
	encoded, err := wire.EncodeBatch(&batch)
	if err != nil {
		return err
	}
	if _, err := r.link.SendBatch(ctx, encoded); err != nil {
		return err
	}
	r.sent.Store(node.Name, node)
	return nil
}

// answer sends the stacks at hand, which the agents have compared over several samples.
// Unflushed output stays here: with no probe, it cannot be told from data that is piped on.
func (r *relay) answer(ctx context.Context, order wire.Order) {
	var group errgroup.Group
	group.SetLimit(requestsAtOnce)
	for _, node := range r.session.Nodes() {
		if order.Launch == r.launch && !node.Lost(time.Now()) {
			group.Go(func() error {
				report := wire.StackReport{Order: order.ID, Node: node.Name, Stacks: slices.Clone(node.Stacks)}
				for i := range report.Stacks {
					report.Stacks[i].Stdout, report.Stacks[i].Stderr = nil, nil
				}
				stacks.Send(ctx, r.link, report)
				return nil
			})
		}
	}
	_ = group.Wait()
}

// Lost reports whether the node's agent has fallen silent with ranks still alive.
func (n Node) Lost(now time.Time) bool { return !n.Frame.Final && now.Sub(n.HeardAt) > 5*Interval }

package ingest

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/rankwatch/rankwatch/api"
	"github.com/rankwatch/rankwatch/internal/wire"
	"github.com/rankwatch/rankwatch/server/auth"
	"github.com/rankwatch/rankwatch/server/frames"
	"github.com/rankwatch/rankwatch/server/jobs"
	"github.com/rankwatch/rankwatch/server/output"
	"github.com/rankwatch/rankwatch/server/share"
)

// maxOutputDelay is how long a job's output is held back to keep to its rate.
// Beyond that it is refused, and the collector sends it again.
const maxOutputDelay = time.Second

var errOutputBacklog = errors.New("too much output is waiting for Postgres")

// sender is one node of one job. The job comes from the token, never from the
// request, so a token writes to its own job alone.
type sender struct {
	jobID int64
	host  string
}

// delivery is a checked batch on its way in.
type delivery struct {
	*wire.PackedBatch
	sender
	dating
	nodes map[string]jobs.Node // by launch key
}

func (in *Ingest) batch(w http.ResponseWriter, r *http.Request) (any, error) {
	arrived := in.clock.now()
	if size := bodySize(r); size > smallBody && size <= wire.MaxBatchBytes {
		giveBack, err := in.bodyMemory.Take(auth.From(r.Context()).User, size)
		if errors.Is(err, share.ErrOverShare) {
			return nil, api.Refuse(http.StatusTooManyRequests, "too many large requests of this user's are in progress; send it again")
		} else if err != nil {
			in.throttle.fail()
			return nil, api.Refuse(http.StatusServiceUnavailable, "too many large requests are in progress; send it again")
		}
		defer giveBack()
	}
	body, err := readBody(w, r, wire.MaxBatchBytes)
	if err != nil {
		return nil, err
	}
	// A collector that is killed with its step cannot send this again.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(r.Context()), answerTimeout)
	defer cancel()
	received := time.Now()
	batch, err := in.check(auth.From(ctx).User, body)
	if err != nil {
		return nil, err
	}
	d := &delivery{PackedBatch: batch, dating: dating{arrived, batch.Now}}
	d.sender = sender{auth.From(ctx).JobID, normalHost(batch.Node)}
	if err := in.admit(d.sender); err != nil {
		return nil, err
	}
	if err := in.store(ctx, d, received); err != nil {
		return nil, err
	}
	ack := wire.Ack{Interval: in.interval()}
	if in.Notices != nil {
		for _, notice := range in.Notices(d.jobID) {
			for key, node := range d.nodes {
				if notice.Launch = key; node.LaunchID == notice.LaunchID {
					ack.Notices = append(ack.Notices, notice)
				}
			}
		}
	}
	return ack, nil
}

// bodySize is the most that a request's body can hold.
func bodySize(r *http.Request) int64 {
	if r.ContentLength < 0 {
		return wire.MaxBatchBytes
	}
	return r.ContentLength
}

func (in *Ingest) check(user string, body []byte) (batch *wire.PackedBatch, err error) {
	in.checkers.Use(user, func(c *wire.Checker) { batch, err = c.Check(body) })
	switch {
	case errors.Is(err, wire.ErrTooLarge):
		return nil, api.Refuse(http.StatusRequestEntityTooLarge, "the batch was refused: %v", err)
	case err != nil:
		return nil, api.Refuse(http.StatusBadRequest, "the batch is malformed: %v", err)
	}
	return batch, nil
}

func (in *Ingest) admit(s sender) error {
	if !in.requests.of(s).Allow() {
		return api.Refuse(http.StatusTooManyRequests, "too many requests: the limit is %d a second for each node of a job", in.config.RequestRate)
	}
	return nil
}

// store commits a batch's heartbeats even if there is no room for its output.
// A collector sends nothing else while it waits for the answer, so the wait for
// output counts toward our being behind too.
func (in *Ingest) store(ctx context.Context, d *delivery, received time.Time) error {
	var noRoom error
	switch giveBack, err := in.outputMemory.Take(auth.From(ctx).User, min(int64(d.OutputBytes), outputMemory/usersPart)); {
	case err == nil:
		defer giveBack()
	case errors.Is(err, share.ErrOverShare):
		d.Output, noRoom = nil, api.Refuse(http.StatusTooManyRequests, "too much of this user's output is waiting to be stored; send it again")
	default:
		d.Output, noRoom = nil, errOutputBacklog
	}
	err := in.storeFrames(ctx, d)
	waited := time.Since(received)
	if err == nil && len(d.Output) > 0 {
		if err = in.holdBack(ctx, d); err == nil {
			admitted := time.Now()
			err = in.storeOutput(ctx, d)
			waited += time.Since(admitted)
		}
	}
	in.throttle.observe(waited)
	in.metrics.wait.Observe(waited.Seconds())
	if err = cmp.Or(err, noRoom); err != nil && ourFault(err) {
		in.throttle.fail()
	}
	return err
}

// ourFault keeps one job's bad requests from casting doubt on every job's silence.
func ourFault(err error) bool {
	_, refused := errors.AsType[*api.Problem](err)
	return !refused && !hasCode(err, foreignKeyViolation)
}

func (in *Ingest) storeFrames(ctx context.Context, d *delivery) error {
	if err := in.registry.register(ctx, d); err != nil || len(d.Packed) == 0 {
		return err
	}
	items := make([]frames.Frame, len(d.Packed))
	bytes, heartbeats := 0, 0
	for i := range d.Packed {
		f := &d.Packed[i]
		items[i] = frames.Frame{NodeID: d.nodes[f.Launch].ID, Incarnation: d.Incarnation, SampledAt: d.of(f.At), PackedFrame: f}
		bytes, heartbeats = bytes+len(f.Beats)+len(f.Details), heartbeats+f.RankCount
	}
	if err := in.frames.commit(ctx, items, bytes); err != nil {
		return err
	}
	in.metrics.heartbeats.Add(float64(heartbeats))
	return nil
}

// holdBack keeps a job to its rate of output.
func (in *Ingest) holdBack(ctx context.Context, d *delivery) error {
	patience, cancel := context.WithTimeout(ctx, maxOutputDelay)
	defer cancel()
	if in.outputRates.of(d.jobID).WaitN(patience, d.dataBytes()) != nil {
		return api.Refuse(http.StatusTooManyRequests, "too much output: the limit is %s a second for each job", in.config.OutputRate)
	}
	return nil
}

func (d *delivery) dataBytes() (bytes int) {
	for i := range d.Output {
		bytes += len(d.Output[i].Data)
	}
	return bytes
}

func (in *Ingest) storeOutput(ctx context.Context, d *delivery) error {
	items := make([]output.Chunk, len(d.Output))
	for i := range d.Output {
		c := &d.Output[i]
		items[i] = output.Chunk{JobID: d.jobID, LaunchID: d.nodes[c.Launch].LaunchID, WrittenAt: d.of(c.At), Chunk: c}
	}
	if err := in.output.commit(ctx, items, d.dataBytes()); err != nil {
		return err
	}
	in.metrics.outputBytes.Add(float64(d.dataBytes()))
	return nil
}

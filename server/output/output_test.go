package output

import (
	"bytes"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/rankwatch/rankwatch/internal/wire"
	"github.com/rankwatch/rankwatch/server/postgres/pgtest"
)

// launch is one launch of a job of its own, with the offsets of its stdouts.
type launch struct {
	t         *testing.T
	db        *pgxpool.Pool
	jobID, id int64
	written   map[int32]int64
}

func newLaunch(t *testing.T, db *pgxpool.Pool) *launch {
	l := &launch{t: t, db: db, written: map[int32]int64{}}
	l.check(db.QueryRow(t.Context(), `
		WITH j AS (INSERT INTO jobs (cluster, scheduler, run_key, owner) VALUES ('c', 'none', gen_random_uuid(), 'ada') RETURNING id)
		INSERT INTO launches (job_id, key) SELECT id, 'k' FROM j RETURNING job_id, id`).Scan(&l.jobID, &l.id))
	return l
}

func (l *launch) check(err error) {
	l.t.Helper()
	if err != nil {
		l.t.Fatal(err)
	}
}

func (l *launch) want(what string, got, want any) {
	l.t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		l.t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func (l *launch) chunk(rank int32, offset int64, data string) Chunk {
	return Chunk{l.jobID, l.id, time.Now(), &wire.Chunk{Rank: rank, Stream: wire.Stdout, Offset: offset, Data: []byte(data)}}
}

func (l *launch) append(chunks ...Chunk) { l.check(NewWriter(l.db).Append(l.t.Context(), chunks)) }

func (l *launch) print(rank int32, data string) {
	l.append(l.chunk(rank, l.written[rank], data))
	l.written[rank] += int64(len(data))
}

func (l *launch) read(rank int32) string {
	var out bytes.Buffer
	l.check(Select(l.db, l.id, &rank, wire.Stdout).WriteBytes(l.t.Context(), &out))
	return out.String()
}

func (l *launch) tail(query Query) Page { return l.tailOf(nil, 0, query) }

func (l *launch) tailOf(rank *int32, stream wire.Stream, query Query) Page {
	page, err := Select(l.db, l.id, rank, stream).Tail(l.t.Context(), query)
	l.check(err)
	return page
}

func labelled(lines []Line) (texts []string) {
	for _, line := range lines {
		texts = append(texts, fmt.Sprintf("%d:%s", line.Rank, line.Text()))
	}
	return texts
}

func TestEachByteIsStoredOnceAndGapsHaveTheirSize(t *testing.T) {
	l := newLaunch(t, pgtest.New(t))
	odd := "\x00\xff\x1b[31m<b>\n"
	l.append(l.chunk(0, 0, odd), l.chunk(0, 0, odd))
	l.append(l.chunk(0, 4, odd[4:]+"overlap"))
	l.append(l.chunk(0, 0, odd), l.chunk(0, int64(len(odd))+7+1000, "after\n"))
	l.want("rank 0", l.read(0), odd+"overlap\n"+GapMarker(1000)+"\nafter\n")

	l.append(l.chunk(1, 5, "late\n"))
	l.want("a stream that lost its start", l.read(1), GapMarker(5)+"\nlate\n")

	l.append(l.chunk(3, 0, "cut"), l.chunk(3, 10, ""), l.chunk(3, 30, "resumed\n"))
	l.want("two gaps in a row", l.read(3), "cut\n"+GapMarker(7)+"\n"+GapMarker(20)+"\nresumed\n")

	long := strings.Repeat("no newline ", 500_000)
	l.print(2, long)
	l.want("a chunk of many rows is whole", l.read(2) == long, true)
}

func TestFollowingTheTailMissesNothingWhileManyWrite(t *testing.T) {
	l := newLaunch(t, pgtest.New(t))
	const ranks, lines = 4, 40
	var writers sync.WaitGroup
	for i := range 2 * ranks { // each rank twice, as when a resend races its original
		writers.Go(func() {
			writer := NewWriter(l.db)
			for n := range int64(lines) {
				if err := writer.Append(t.Context(), []Chunk{l.chunk(int32(i/2), 4*n, fmt.Sprintf("%03d\n", n))}); err != nil {
					t.Error(err)
				}
			}
		})
	}
	done := make(chan struct{})
	go func() { writers.Wait(); close(done) }()

	got := map[int32]string{}
	for query, finished := (Query{FromStart: true, Limit: 7}), false; ; {
		page := l.tail(query)
		for _, p := range page.Pieces {
			got[p.Rank] += string(p.Data)
		}
		if query.After = page.Next; finished && !page.More {
			break
		}
		select {
		case <-done:
			finished = true
		default:
		}
	}
	for rank := range int32(ranks) {
		l.want("bytes followed", len(got[rank]), 4*lines)
		l.want("what was followed", got[rank], l.read(rank))
	}
}

func TestAWriterForgetsWhatItFailedToCommit(t *testing.T) {
	l := newLaunch(t, pgtest.New(t))
	writer := NewWriter(l.db)
	l.check(writer.Append(t.Context(), []Chunk{l.chunk(0, 0, "a")}))
	_, err := l.db.Exec(t.Context(), `ALTER TABLE output ADD CONSTRAINT broken CHECK (false) NOT VALID`)
	l.check(err)
	l.want("it fails", writer.Append(t.Context(), []Chunk{l.chunk(0, 1, "b")}) != nil, true)
	_, err = l.db.Exec(t.Context(), `ALTER TABLE output DROP CONSTRAINT broken`)
	l.check(err)
	l.check(writer.Append(t.Context(), []Chunk{l.chunk(0, 1, "b")}))
	l.want("after the resend", l.read(0), "ab")
}

func TestTheTailMarksAnUnfinishedStream(t *testing.T) {
	l := newLaunch(t, pgtest.New(t))
	newLaunch(t, l.db).print(0, "another job\n")
	l.print(0, "a\nb")
	l.print(1, "c\n")
	l.print(0, "b\n")
	end := l.chunk(1, 2, "")
	end.Last = true
	l.append(end, end)

	merged, err := Select(l.db, l.id, nil, 0).Before(t.Context(), 0, 10)
	l.check(err)
	l.want("merged", labelled(merged.Lines), []string{"0:a", "1:c", "0:bb"})
	l.want("stderr", len(l.tailOf(nil, wire.Stderr, Query{}).Pieces), 0)
	l.want("newest piece of rank 0", string(l.tailOf(new(int32(0)), 0, Query{Limit: 1}).Pieces[0].Data), "b\n")
	last, err := LastLines(t.Context(), l.db, l.id, 0, 1)
	l.check(err)
	l.want("last line", last, []string{"bb"})

	l.want("incomplete while it runs", l.tail(Query{}).Incomplete.String(), "")
	_, err = l.db.Exec(t.Context(), `UPDATE launches SET ended_at = now()`)
	l.check(err)
	l.want("incomplete after its end", l.tail(Query{}).Incomplete.String(), "0")
}

func TestSearchFindsLinesThatSpanPiecesAndPages(t *testing.T) {
	l := newLaunch(t, pgtest.New(t))
	l.print(0, "fine\nresidual is N")
	l.print(1, "\xff nan here\n100% _\n")
	l.print(0, "aN\nfine\na n\x1b[31man in red\nnan\rwritten over\n")
	l.print(2, "open NAN")
	for _, limit := range []int{100, 1} {
		var found []Line
		for after := Place(0); ; {
			matches, err := Select(l.db, l.id, nil, 0).Search(t.Context(), "NaN", after, limit, false)
			l.check(err)
			found = append(found, matches.Lines...)
			if after = matches.Next; after == 0 {
				break
			}
		}
		l.want("matches", labelled(found), []string{`1:\xff nan here`, "0:residual is NaN", "0:a nan in red", "2:open NAN"})
	}
}

func TestFoldShowsTheRankThatDidNotPrint(t *testing.T) {
	l := newLaunch(t, pgtest.New(t))
	for rank := range int32(4) {
		l.print(rank, "step 1\n")
		if rank != 2 {
			l.print(rank, "step 2\n")
		}
	}
	folded, err := Select(l.db, l.id, nil, 0).Fold(t.Context(), 10)
	l.check(err)
	var got []string
	for _, line := range folded.Lines {
		got = append(got, line.Ranks.String()+" "+line.Text())
	}
	l.want("folded", got, []string{"0-3 step 1", "0-1,3 step 2"})
	l.want("partial", folded.Partial, false)
}

func TestQuotaKeepsTheStartAndTheLatestAndSparesOthers(t *testing.T) {
	const quota = 1 << 20
	l := newLaunch(t, pgtest.New(t))
	other := newLaunch(t, l.db)
	var flood, quiet strings.Builder
	for round := range 20 {
		from := flood.Len()
		for n := range 20_000 {
			fmt.Fprintf(&flood, "%d.%d\n", round, n)
		}
		l.print(0, flood.String()[from:])
		l.print(1, "quiet\n")
		other.print(0, "quiet\n")
		quiet.WriteString("quiet\n")
		l.check(Trim(t.Context(), l.db, quota))
	}
	var used, stored int64
	l.check(l.db.QueryRow(t.Context(), `SELECT bytes, (SELECT sum(length(data) + $2) FROM output WHERE job_id = $1) FROM output_usage WHERE job_id = $1`,
		l.jobID, rowOverhead).Scan(&used, &stored))
	l.want("usage matches the rows", used, stored)
	l.want("within the quota", used <= quota+2*maxRowBytes, true)

	start, rest, _ := strings.Cut(l.read(0), "[rankwatch: ")
	_, latest, _ := strings.Cut(rest, "\n")
	l.want("the start is kept", len(start) > quota/8 && strings.HasPrefix(flood.String(), start), true)
	l.want("the latest is kept", len(latest) > quota/2 && strings.HasSuffix(flood.String(), latest), true)
	l.want("the gap", l.read(0) == start+GapMarker(int64(flood.Len()-len(start)-len(latest)))+"\n"+latest, true)
	l.want("the quiet rank", l.read(1), quiet.String())
	l.want("the other job", other.read(0), quiet.String())
}

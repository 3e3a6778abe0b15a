package output

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"github.com/rankwatch/rankwatch/internal/wire"
	"github.com/rankwatch/rankwatch/server/postgres/pgtest"
)

// pageThrough follows Next to its end, and returns all the lines, oldest first.
func (l *launch) pageThrough(s Streams, backward bool, limit int) (lines []Line) {
	for place := Place(0); ; {
		read := s.After
		if backward {
			read = s.Before
		}
		page, err := read(l.t.Context(), place, limit)
		l.check(err)
		if backward {
			lines = append(page.Lines, lines...)
		} else {
			lines = append(lines, page.Lines...)
		}
		if place = page.Next; place == 0 {
			return lines
		}
	}
}

// drawOutput stores random chunks, and returns each stream's lines and gaps.
func drawOutput(t *rapid.T, l *launch) map[streamKey][]string {
	const gapMark = "\x00"
	word := rapid.SampledFrom([]string{"\n", "\n", "\n\n", "a", "bc", "step 1\n", "é", strings.Repeat("long ", 9000), strings.Repeat("x\n", 40)})
	var chunks []Chunk
	texts, ends, ended := map[streamKey]string{}, map[streamKey]int64{}, map[streamKey]bool{}
	for range rapid.IntRange(1, 50).Draw(t, "chunks") {
		key := streamKey{rank: rapid.Int32Range(0, 2).Draw(t, "rank"), stream: rapid.SampledFrom([]wire.Stream{wire.Stdout, wire.Stderr}).Draw(t, "stream")}
		if ended[key] {
			continue
		}
		data, luck := strings.Join(rapid.SliceOfN(word, 0, 3).Draw(t, "words"), ""), rapid.IntRange(0, 19).Draw(t, "luck")
		if luck == 7 {
			texts[key], ends[key] = texts[key]+gapMark, ends[key]+5
		}
		c := l.chunk(key.rank, ends[key], data)
		c.Stream, c.Last = key.stream, luck == 9
		chunks, texts[key], ends[key], ended[key] = append(chunks, c), texts[key]+data, ends[key]+int64(len(data)), c.Last
	}
	l.append(chunks...)

	want := map[streamKey][]string{}
	for key, text := range texts {
		for i, run := range strings.Split(text, gapMark) {
			if i > 0 {
				want[key] = append(want[key], GapMarker(5))
			}
			for line := range strings.Lines(run) {
				want[key] = append(want[key], strings.TrimSuffix(line, "\n"))
			}
		}
	}
	return want
}

func TestPagingGivesEveryLineOnceWhateverTheChunks(test *testing.T) {
	db := pgtest.New(test)
	rapid.Check(test, func(t *rapid.T) {
		l := newLaunch(test, db)
		want, all := drawOutput(t, l), Select(db, l.id, nil, 0)
		forward := l.pageThrough(all, false, rapid.IntRange(8, 200).Draw(t, "forward"))
		got := map[streamKey][]string{}
		for i, line := range forward {
			key, text := streamKey{rank: line.Rank, stream: line.Stream}, string(line.Data)
			if line.Gap > 0 {
				text = line.Text()
			}
			if got[key] = append(got[key], text); i > 0 && line.Place <= forward[i-1].Place {
				t.Fatalf("line %d has the place %d, after %d", i, line.Place, forward[i-1].Place)
			}
		}
		if diff := cmp.Diff(want, got, cmp.AllowUnexported(streamKey{})); diff != "" {
			t.Fatalf("paging forward (-stored +read):\n%.2000s", diff)
		}
		same := func(a, b Line) bool { return a.Place == b.Place && string(a.Data) == string(b.Data) && a.Gap == b.Gap }
		if backward := l.pageThrough(all, true, rapid.IntRange(8, 200).Draw(t, "backward")); !slices.EqualFunc(forward, backward, same) {
			t.Fatalf("paging backward gives %d other lines than the %d forward", len(backward), len(forward))
		}
		ofRank := slices.DeleteFunc(slices.Clone(forward), func(line Line) bool { return line.Rank != 1 })
		if alone := l.pageThrough(Select(db, l.id, new(int32(1)), 0), true, 30); !slices.EqualFunc(ofRank, alone, same) {
			t.Fatalf("rank 1 alone has %d other lines than its %d among all", len(alone), len(ofRank))
		}
		if len(forward) > 0 {
			line := rapid.SampledFrom(forward).Draw(t, "line")
			if found, err := all.Find(test.Context(), line.Place); found != line.Place {
				t.Fatalf("the address %d leads to %d: %v", line.Place, found, err)
			}
		}
	})
}

func TestAProgressBarIsOneLineThatKeepsItsAddress(t *testing.T) {
	l := newLaunch(t, pgtest.New(t))
	all := Select(l.db, l.id, nil, 0)
	bar := func(percent int) string { return fmt.Sprintf("\r%3d%%|%-100s|", percent, strings.Repeat("#", percent)) }
	l.print(0, "start\n"+bar(0))
	address := l.pageThrough(all, true, 10)[1].Place
	for percent := 1; percent <= 100; percent++ {
		l.print(0, strings.Repeat(bar(percent), 5))
	}
	lines, want := l.pageThrough(all, true, 1), strings.TrimPrefix(bar(100), "\r")
	l.want("lines", labelled(lines), []string{"0:start", "0:" + want})
	found, err := all.Find(t.Context(), address)
	l.check(err)
	l.want("where its first address leads", found, lines[1].Place)
	last, err := LastLines(t.Context(), l.db, l.id, 0, 5)
	l.check(err)
	l.want("the verdict's lines", last, []string{"start", want})
}

func TestALineWithNoEndIsShownOnceAndSaysThatItIsCut(t *testing.T) {
	l := newLaunch(t, pgtest.New(t))
	l.print(0, strings.Repeat("x", 3*maxLineBytes)+"y\nz\n")
	lines := l.pageThrough(Select(l.db, l.id, nil, 0), true, 10)
	if len(lines) != 2 || !lines[0].Cut || lines[1].Cut || !strings.HasSuffix(string(lines[0].Data), "xy") {
		t.Errorf("got %d lines, of which the first is cut: %v", len(lines), lines[0].Cut)
	}
}

func TestThePastHasNothingThatWasWrittenLater(t *testing.T) {
	l := newLaunch(t, pgtest.New(t))
	early := l.chunk(0, 0, "one\ntw")
	early.WrittenAt = time.Now().Add(-time.Hour)
	l.append(early, l.chunk(0, 6, "o\nthree\n"))
	then := Select(l.db, l.id, nil, 0).Until(time.Now().Add(-time.Minute))
	l.want("lines", labelled(l.pageThrough(then, true, 10)), []string{"0:one", "0:tw"})
}

func TestASearchCountsAllThatItReadAndSaysIfThatWasAPart(t *testing.T) {
	l := newLaunch(t, pgtest.New(t))
	l.print(0, strings.Repeat("Ärger\nfine\n", 50))
	all := Select(l.db, l.id, nil, 0)
	found, err := all.Search(t.Context(), "ärger", 0, 10, true)
	l.check(err)
	l.want("shown, counted, whole", []any{len(found.Lines), found.Count, found.Whole}, []any{10, 50, true})

	l.print(0, strings.Repeat(strings.Repeat("x", 999)+"\n", maxScanBytes/1000+3000)+"needle\n")
	found, err = all.Search(t.Context(), "needle", 0, 10, true)
	l.check(err)
	l.want("at first", []any{found.Count, found.Whole, found.Next != 0}, []any{0, false, true})
	found, err = all.Search(t.Context(), "needle", found.Next, 10, true)
	l.check(err)
	l.want("further on", []any{found.Count, found.Whole, found.Next}, []any{1, true, Place(0)})
}

func TestFoldShowsTheRankThatMissedTheLastRound(t *testing.T) {
	l := newLaunch(t, pgtest.New(t))
	for rank := range int32(4) {
		l.print(rank, fmt.Sprintf("rank %d is up\n", rank))
	}
	for round := range 3 {
		for rank := range int32(4) {
			if round < 2 || rank != 2 {
				l.print(rank, "checkpoint done\n")
			}
		}
	}
	folded, err := Select(l.db, l.id, nil, 0).Fold(t.Context(), 2)
	l.check(err)
	last := folded.Lines[1]
	l.want("ranks, behind, omitted", []any{last.Ranks.String(), last.Behind.String(), folded.Omitted}, []any{"0-3", "2", true})
}

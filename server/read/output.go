package read

import (
	"context"
	"fmt"
	"io"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/rankwatch/rankwatch/server/output"
)

// Output is some of a launch's streams.
type Output struct {
	// Removed says why the job's output was deleted, and Uncaptured whose is not
	// captured and why. Each is empty if there is nothing to say.
	Removed, Uncaptured string

	db     *pgxpool.Pool
	filter output.Filter
}

// Output chooses the output of a rank, or with nil of all, on "stdout", "stderr" or else both.
func (s *Selection) Output(ctx context.Context, rank *int32, stream string) (o Output, err error) {
	if err := needOutput(s.who); err != nil {
		return o, err
	}
	o = Output{db: s.reader.db, filter: output.Filter{LaunchID: s.Launch.ID, Rank: rank, Stream: output.ParseStream(stream)}}
	if o.Removed, err = output.Removed(ctx, o.db, s.Job.ID); err != nil {
		return o, err
	}
	o.Uncaptured, err = o.uncaptured(ctx)
	return o, err
}

func (o Output) uncaptured(ctx context.Context) (note string, err error) {
	const nodesShown = 3
	var more int
	err = o.db.QueryRow(ctx, `
		SELECT coalesce(array_to_string((array_agg(output_note ORDER BY length(node), node))[:$2], ' '), ''), count(*) - $2
		FROM (SELECT output_note, min(node) AS node FROM launch_nodes WHERE launch_id = $1 AND output_note <> '' GROUP BY 1) n`,
		o.filter.LaunchID, nodesShown).Scan(&note, &more)
	if err != nil {
		return "", fmt.Errorf("read the notes on the output of launch %d: %w", o.filter.LaunchID, err)
	}
	if more > 0 {
		note += fmt.Sprintf(" So it is for some ranks on %d more nodes.", more)
	}
	return note, nil
}

// Tail returns a page. The query's own filter is not used.
func (o Output) Tail(ctx context.Context, q output.Query) (output.Page, error) {
	q.Filter = o.filter
	return output.Tail(ctx, o.db, q)
}

// Search finds the lines that hold a text, from a cursor on.
func (o Output) Search(ctx context.Context, text string, after int64, limit int) (output.Matches, error) {
	return output.Search(ctx, o.db, output.SearchQuery{Filter: o.filter, Text: text, After: after, Limit: limit})
}

// Fold returns the newest distinct lines.
func (o Output) Fold(ctx context.Context, limit int) (output.Folded, error) {
	return output.Fold(ctx, o.db, o.filter, limit)
}

// WriteLines writes all of it as lines.
func (o Output) WriteLines(ctx context.Context, w io.Writer) error {
	return output.WriteLines(ctx, o.db, o.filter, w)
}

// WriteBytes writes the exact bytes of one rank's stream.
func (o Output) WriteBytes(ctx context.Context, w io.Writer) error {
	return output.Read(ctx, o.db, o.filter.LaunchID, *o.filter.Rank, o.filter.Stream, w)
}

// Incomplete reports whether the tail of one rank's stream may be missing.
func (o Output) Incomplete(ctx context.Context) (bool, error) {
	return output.Incomplete(ctx, o.db, o.filter.LaunchID, *o.filter.Rank, o.filter.Stream)
}

package read

import (
	"context"
	"fmt"

	"github.com/rankwatch/rankwatch/server/output"
)

// Output is some of a launch's streams.
type Output struct {
	output.Streams
	// Removed says why the job's output was deleted, and Uncaptured whose is not
	// captured and why. Each is empty if there is nothing to say.
	Removed, Uncaptured string
}

// Output chooses the output of a rank, or with nil of all, on "stdout", "stderr" or else both.
func (s *Selection) Output(ctx context.Context, rank *int32, stream string) (o Output, err error) {
	if err := s.needOutput(); err != nil {
		return o, err
	}
	o.Streams = output.Select(s.reader.db, s.Launch.ID, rank, output.ParseStream(stream)).Until(s.At)
	if o.Removed, err = output.Removed(ctx, s.reader.db, s.Job.ID); err != nil {
		return o, err
	}
	o.Uncaptured, err = s.uncaptured(ctx)
	return o, err
}

func (s *Selection) uncaptured(ctx context.Context) (note string, err error) {
	const nodesShown = 3
	var more int
	err = s.reader.db.QueryRow(ctx, `
		SELECT coalesce(array_to_string((array_agg(output_note ORDER BY length(node), node))[:$2], ' '), ''), count(*) - $2
		FROM (SELECT output_note, min(node) AS node FROM launch_nodes WHERE launch_id = $1 AND output_note <> '' GROUP BY 1) n`,
		s.Launch.ID, nodesShown).Scan(&note, &more)
	if err != nil {
		return "", fmt.Errorf("read the notes on the output of launch %d: %w", s.Launch.ID, err)
	}
	if more > 0 {
		note += fmt.Sprintf(" So it is for some ranks on %d more nodes.", more)
	}
	return note, nil
}

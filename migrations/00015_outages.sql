-- +goose Up

-- Times in which no server ran, so that a replay does not take the last verdict before one for that of its moment.
CREATE TABLE outages (
    began_at  timestamptz PRIMARY KEY,
    ended_at  timestamptz NOT NULL
);

-- The front page lists finished jobs by their end.
CREATE INDEX jobs_by_end ON jobs (ended_at, id) WHERE ended_at IS NOT NULL;

-- +goose Up

-- Times in which no server ran, so that a replay does not take the last verdict before one for that of its moment.
CREATE TABLE outages (
    began_at  timestamptz PRIMARY KEY,
    ended_at  timestamptz NOT NULL
);

-- The front page lists finished jobs by their end.
CREATE INDEX jobs_by_end ON jobs (ended_at, id) WHERE ended_at IS NOT NULL;

-- A mute is cleared when it has run out, which is when what it kept back is sent.
CREATE INDEX incidents_muted ON incidents (muted_until) WHERE muted_until IS NOT NULL;

-- It counts as sent until its job's mute is over.
ALTER TABLE chat_outbox ADD COLUMN muted boolean NOT NULL DEFAULT false;
CREATE INDEX chat_outbox_muted ON chat_outbox (route) WHERE muted;

-- +goose Up

-- The longest form of the node's name yet heard. It tells n1.east from n1.west.
ALTER TABLE launch_nodes ADD COLUMN host text NOT NULL DEFAULT '';

-- The history of heartbeats: one packed frame a node and tick. Each frame is
-- sorted as it arrives into one of two tiers, so that thinning is dropping a
-- partition and rewrites nothing. Servers make partitions as they need them.
CREATE TABLE frames (
    node_id      bigint NOT NULL, -- of launch_nodes; no constraint, as rows go with their partition
    at           timestamptz NOT NULL,
    seq          bigint NOT NULL,
    interval_ms  integer NOT NULL,
    final        boolean NOT NULL,
    thinned      boolean NOT NULL, -- one of the few that outlive the rest
    beats        bytea NOT NULL
) PARTITION BY LIST (thinned);
ALTER TABLE frames ALTER COLUMN beats SET STORAGE EXTERNAL; -- it is compressed already
CREATE TABLE frames_full PARTITION OF frames FOR VALUES IN (false) PARTITION BY RANGE (at);
CREATE TABLE frames_thinned PARTITION OF frames FOR VALUES IN (true) PARTITION BY RANGE (at);
CREATE INDEX frames_by_node ON frames (node_id, at);

-- One row: before this moment only thinned frames are left.
CREATE TABLE thinning (before timestamptz NOT NULL);
INSERT INTO thinning VALUES ('epoch');

-- Each collector's newest frame of a launch, and which of its frames are stored.
-- Rows are rewritten at every beat, so they stay in line and have room beside them.
CREATE TABLE latest_frames (
    node_id      bigint NOT NULL REFERENCES launch_nodes ON DELETE CASCADE,
    incarnation  bigint NOT NULL,
    at           timestamptz NOT NULL,
    seq          bigint NOT NULL,
    interval_ms  integer NOT NULL,
    final        boolean NOT NULL,
    seen         int8multirange NOT NULL,
    seen_before  int8multirange NOT NULL DEFAULT '{}', -- lets the upsert return what was new
    beats        bytea NOT NULL,
    details      bytea NOT NULL,
    PRIMARY KEY (node_id, incarnation)
) WITH (fillfactor = 40, toast_tuple_target = 8160, autovacuum_vacuum_cost_delay = 0);
ALTER TABLE latest_frames ALTER COLUMN beats SET STORAGE EXTERNAL, ALTER COLUMN details SET STORAGE EXTERNAL;

-- One row a server, so that judges can tell our own silence from a node's.
CREATE TABLE ingest_pulses (
    server   text PRIMARY KEY,
    since    timestamptz NOT NULL, -- it has been up and keeping up since then
    beat_at  timestamptz NOT NULL
);

-- What ranks wrote. Within a job, ids rise in the order of commits, so an id is
-- a cursor. Where a row does not start at the end of the one before, bytes are missing.
CREATE TABLE output (
    id         bigint GENERATED ALWAYS AS IDENTITY,
    job_id     bigint NOT NULL, -- no constraints: they would cost a look-up a row
    launch_id  bigint NOT NULL,
    start      bigint NOT NULL, -- the offset of data in its stream
    at         timestamptz NOT NULL,
    rank       integer NOT NULL,
    stream     smallint NOT NULL, -- 1 for stdout, 2 for stderr
    last       boolean NOT NULL,  -- the stream ended here
    data       bytea NOT NULL,
    PRIMARY KEY (job_id, id)
) WITH (autovacuum_vacuum_scale_factor = 0.05);
CREATE INDEX output_by_rank ON output (launch_id, rank, stream, id);

-- +goose StatementBegin
DO $$
BEGIN
    ALTER TABLE output ALTER COLUMN data SET COMPRESSION lz4;
EXCEPTION WHEN feature_not_supported THEN
    NULL; -- this Postgres was built without lz4, and uses its slower default
END $$;
-- +goose StatementEnd

-- How much of its quota a job has used. Writers of a job's output lock its row.
CREATE TABLE output_usage (
    job_id   bigint PRIMARY KEY REFERENCES jobs ON DELETE CASCADE,
    bytes    bigint NOT NULL DEFAULT 0,
    trimmed  bigint NOT NULL DEFAULT 0, -- bytes as the last trim left it
    stamp    bigint NOT NULL DEFAULT 0, -- random, and new at each append, so that a server knows if another has written
    expired  boolean NOT NULL DEFAULT false -- retention has removed the job's output
) WITH (fillfactor = 50);

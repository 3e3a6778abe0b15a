-- +goose Up

-- All its processes have turned out to start ranks, which are in another launch.
ALTER TABLE launches ADD COLUMN withdrawn boolean NOT NULL DEFAULT false;

-- A launch whose name comes again in a job has another key on each node: see wire.RunOf.
CREATE TABLE launch_runs (
    job_id     bigint NOT NULL,
    key        text NOT NULL,
    node       text NOT NULL,
    launch_id  bigint NOT NULL REFERENCES launches ON DELETE CASCADE,
    PRIMARY KEY (job_id, key, node)
);
CREATE INDEX launch_runs_by_launch ON launch_runs (launch_id);

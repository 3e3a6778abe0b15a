-- +goose Up

ALTER TABLE jobs
    -- False while a job's end is only inferred from silence, which news may undo.
    ADD COLUMN end_certain boolean NOT NULL DEFAULT false,
    ADD COLUMN greeted_at  timestamptz; -- the latest hello from a collector

-- The audit record of what the policy decided and what came of it. A row names
-- its job in full, because it outlives the job.
CREATE TABLE actions (
    id            bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    job_id        bigint REFERENCES jobs ON DELETE SET NULL,
    incident_id   bigint REFERENCES incidents ON DELETE SET NULL,
    cluster       text NOT NULL,
    scheduler     text NOT NULL,
    scheduler_id  text NOT NULL,
    attempt       integer NOT NULL,
    owner         text NOT NULL,
    started_at    timestamptz NOT NULL,
    action        text NOT NULL CHECK (action IN ('cancel', 'requeue')),
    dry_run       boolean NOT NULL,
    state         text NOT NULL
                  CHECK (state IN ('warned', 'withdrawn', 'ordered', 'done', 'refused', 'failed', 'dry_run')),
    detail        text NOT NULL DEFAULT '',
    evidence      jsonb NOT NULL, -- a diagnose.Verdict
    warned_at     timestamptz NOT NULL DEFAULT now(),
    due_at        timestamptz NOT NULL,
    ordered_at    timestamptz,
    ordered_to    text NOT NULL DEFAULT '', -- whose poller took the order
    settled_at    timestamptz
);
CREATE UNIQUE INDEX actions_once ON actions (incident_id) WHERE state <> 'withdrawn';
CREATE INDEX actions_by_job ON actions (job_id);
CREATE INDEX actions_by_incident ON actions (incident_id);
CREATE UNIQUE INDEX actions_unsettled ON actions (job_id) WHERE settled_at IS NULL;
CREATE INDEX actions_by_scheduler_id ON actions (scheduler_id);

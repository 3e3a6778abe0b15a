-- +goose Up

-- One row for each server that judges. It renews the row; others delete it once
-- it has expired, which frees all of that server's jobs at once.
CREATE TABLE judges (
    id          text PRIMARY KEY,
    expires_at  timestamptz NOT NULL
);

CREATE TABLE job_leases (
    job_id  bigint PRIMARY KEY REFERENCES jobs ON DELETE CASCADE,
    judge   text NOT NULL REFERENCES judges ON DELETE CASCADE
);
CREATE INDEX job_leases_by_judge ON job_leases (judge);

-- The longest hold-up that the job got over by itself. It raises its threshold.
ALTER TABLE jobs ADD COLUMN recovered_wait interval;

ALTER TABLE launches
    ADD COLUMN resumed_at    timestamptz, -- when it last stopped looking suspended
    ADD COLUMN end_inferred  boolean NOT NULL DEFAULT false; -- news may yet undo its end
CREATE INDEX launches_inferred_ends ON launches (ended_at) WHERE end_inferred;

ALTER TABLE incidents ADD COLUMN judged_at timestamptz NOT NULL DEFAULT now(); -- of verdict

ALTER TABLE health_changes ADD COLUMN proved boolean NOT NULL DEFAULT false;

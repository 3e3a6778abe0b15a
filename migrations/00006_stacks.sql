-- +goose Up

-- A request for the stacks of a launch, and then their merged tree.
CREATE TABLE stack_requests (
    id           bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    launch_id    bigint NOT NULL REFERENCES launches ON DELETE CASCADE,
    incident_id  bigint UNIQUE REFERENCES incidents ON DELETE CASCADE, -- null if someone asked
    created_at   timestamptz NOT NULL DEFAULT now(),
    finished_at  timestamptz,
    has_stacks   boolean NOT NULL DEFAULT false, -- of at least one rank
    -- JSON, kept as bytes because it holds the job's own text, and jsonb refuses NUL.
    tree         bytea,
    differences  bytea -- that part of the tree, for the judge
);
CREATE INDEX stack_requests_by_launch ON stack_requests (launch_id, id);
-- People who ask at the same time share one request.
CREATE UNIQUE INDEX stack_requests_open ON stack_requests (launch_id, (coalesce(incident_id, 0))) WHERE finished_at IS NULL;

-- One node's answer, until the tree is made.
CREATE TABLE stack_reports (
    request_id  bigint NOT NULL REFERENCES stack_requests ON DELETE CASCADE,
    node        text NOT NULL,
    report      bytea NOT NULL, -- as sent
    PRIMARY KEY (request_id, node)
);

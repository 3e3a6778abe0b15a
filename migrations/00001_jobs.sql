-- +goose Up

CREATE TABLE jobs (
    id            bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    cluster       text NOT NULL,
    scheduler     text NOT NULL CHECK (scheduler IN ('none', 'slurm', 'sge')),
    scheduler_id  text NOT NULL DEFAULT '',
    run_key       text NOT NULL DEFAULT '', -- tells jobs with no scheduler apart
    attempt       integer NOT NULL DEFAULT 0,
    owner         text NOT NULL,
    name          text NOT NULL DEFAULT '',
    named         boolean NOT NULL DEFAULT false, -- the user chose the name, so it stays
    account       text NOT NULL DEFAULT '',
    partition     text NOT NULL DEFAULT '',
    nodes         text[] NOT NULL DEFAULT '{}', -- as the scheduler lists them
    cores         integer NOT NULL DEFAULT 0,
    time_limit    interval,
    state         text NOT NULL DEFAULT 'running'
                  CHECK (state IN ('pending', 'running', 'suspended', 'completed', 'failed', 'cancelled', 'ended')),
    exit_code     integer,
    stall_after   interval, -- the job's own thresholds; null for the server's
    hung_after    interval,
    created_at    timestamptz NOT NULL DEFAULT now(),
    started_at    timestamptz,
    resumed_at    timestamptz, -- when it last came out of suspension
    ended_at      timestamptz,
    watched       boolean NOT NULL DEFAULT false, -- a collector has said hello
    confirmed_at  timestamptz, -- when the scheduler first vouched for owner and start

    -- Copied from the launch that speaks for the job, so that lists need no join.
    launch_id     bigint,
    size          integer NOT NULL DEFAULT 0,
    health        text NOT NULL DEFAULT 'unknown' CHECK (health IN ('ok', 'unknown', 'stalled', 'hung'))
);

-- Scheduler ids wrap, so they are unique only among jobs that have not ended.
CREATE UNIQUE INDEX jobs_live ON jobs (cluster, scheduler, scheduler_id, run_key, attempt, owner) WHERE ended_at IS NULL;
CREATE INDEX jobs_by_scheduler_id ON jobs (scheduler_id, cluster);
CREATE INDEX jobs_by_owner ON jobs (owner, id);

CREATE TABLE launches (
    id          bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    job_id      bigint NOT NULL REFERENCES jobs ON DELETE CASCADE,
    key         text NOT NULL,
    command     text NOT NULL DEFAULT '',
    size        integer NOT NULL DEFAULT 0,
    started_at  timestamptz NOT NULL DEFAULT now(),
    ended_at    timestamptz,

    health      text NOT NULL DEFAULT 'unknown' CHECK (health IN ('ok', 'unknown', 'stalled', 'hung')),
    verdict     jsonb, -- a diagnose.Verdict; rewritten when it changes
    judged_at   timestamptz, -- when verdict was written
    -- A thumbnail of the grid: at most 256 rank states, each the most telling of its ranks.
    thumbnail   bytea NOT NULL DEFAULT '',
    UNIQUE (job_id, key)
);
CREATE INDEX launches_live ON launches (job_id) WHERE ended_at IS NULL;

-- One host's part in a launch.
CREATE TABLE launch_nodes (
    id         bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    launch_id  bigint NOT NULL REFERENCES launches ON DELETE CASCADE,
    node       text NOT NULL,
    source     text NOT NULL,
    note       text NOT NULL DEFAULT '',
    library    text NOT NULL DEFAULT '',
    settings   jsonb NOT NULL DEFAULT '{}',
    UNIQUE (launch_id, node)
);
CREATE INDEX launch_nodes_by_node ON launch_nodes (node);

CREATE TABLE ranks (
    launch_id  bigint NOT NULL REFERENCES launches ON DELETE CASCADE,
    rank       integer NOT NULL,
    node       text NOT NULL,
    pid        integer NOT NULL,
    PRIMARY KEY (launch_id, rank)
);

CREATE TABLE incidents (
    id               bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    job_id           bigint NOT NULL REFERENCES jobs ON DELETE CASCADE,
    launch_id        bigint NOT NULL REFERENCES launches ON DELETE CASCADE,
    health           text NOT NULL CHECK (health IN ('stalled', 'hung')),
    kind             text NOT NULL,
    verdict          jsonb NOT NULL, -- the evidence, as it last stood while the job was held up
    held_since       timestamptz NOT NULL,
    opened_at        timestamptz NOT NULL DEFAULT now(),
    hung_at          timestamptz, -- since when it has been hung without a break
    proved_at        timestamptz, -- since when it has been proved without a break
    resolved_at      timestamptz,
    resolution       text CHECK (resolution IN ('recovered', 'ended')),
    acknowledged_by  text,
    acknowledged_at  timestamptz,
    muted_until      timestamptz
);
CREATE UNIQUE INDEX incidents_open ON incidents (launch_id) WHERE resolved_at IS NULL;
CREATE INDEX incidents_by_job ON incidents (job_id);
CREATE INDEX incidents_by_launch ON incidents (launch_id);

CREATE TABLE health_changes (
    launch_id  bigint NOT NULL REFERENCES launches ON DELETE CASCADE,
    at         timestamptz NOT NULL,
    health     text NOT NULL,
    kind       text NOT NULL,
    culprits   text NOT NULL,
    summary    text NOT NULL,
    PRIMARY KEY (launch_id, at)
);

-- A node that stood out in a job, for finding the ones that keep doing so.
CREATE TABLE node_marks (
    job_id  bigint NOT NULL REFERENCES jobs ON DELETE CASCADE,
    node    text NOT NULL,
    reason  text NOT NULL CHECK (reason IN ('culprit', 'straggler', 'lost')),
    at      timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (job_id, node, reason)
);
CREATE INDEX node_marks_by_time ON node_marks (at);

-- +goose Up

-- With these, a job's last launch costs no more than its first, nor a launch's last node. A query
-- picks one by writing + 0. Postgres expects one row a job, and would take any index that starts alike.
CREATE INDEX launches_by_job ON launches ((job_id + 0), id) INCLUDE (job_id, withdrawn);
CREATE INDEX launches_by_end ON launches ((job_id + 0), withdrawn, ended_at DESC, id DESC) WHERE ended_at IS NOT NULL;
CREATE INDEX launches_crashed ON launches ((job_id + 0), id) WHERE health = 'crashed';
CREATE INDEX launch_nodes_by_launch ON launch_nodes ((launch_id + 0), id);

-- The jobs in which a user has run a program.
CREATE TABLE program_runs (
    job_id   bigint NOT NULL REFERENCES jobs ON DELETE CASCADE,
    program  text NOT NULL,
    owner    text NOT NULL,
    PRIMARY KEY (job_id, program)
);
INSERT INTO program_runs SELECT DISTINCT job_id, program, owner FROM launches JOIN jobs ON jobs.id = job_id WHERE program IS NOT NULL;
CREATE INDEX program_runs_by_owner ON program_runs (owner, program, job_id);

-- +goose Up

ALTER TABLE jobs
    ADD COLUMN busy_after      interval, -- the job's own; null for the server's
    ADD COLUMN counts_steps    boolean NOT NULL DEFAULT false, -- it has given a pattern for them
    ADD COLUMN recovered_work  interval; -- as recovered_wait, for waits on ranks that worked

ALTER TABLE launches
    ADD COLUMN program       text, -- a digest of its path
    -- The longest recovered_wait and recovered_work of the owner's earlier runs of it.
    ADD COLUMN earlier_wait  interval,
    ADD COLUMN earlier_work  interval;
CREATE INDEX launches_by_program ON launches (program, id) WHERE program IS NOT NULL;

ALTER TABLE chat_outbox ADD COLUMN job_id bigint GENERATED ALWAYS AS ((event #>> '{job,id}')::bigint) STORED;
CREATE INDEX chat_outbox_by_job ON chat_outbox (route, job_id);

-- +goose Up

-- Every row passes the wider checks, so they need not be read.
ALTER TABLE jobs
    DROP CONSTRAINT jobs_health_check,
    ADD CONSTRAINT jobs_health_check CHECK (health IN ('ok', 'unknown', 'crashed', 'stalled', 'hung')) NOT VALID,
    ADD COLUMN end_reason    text NOT NULL DEFAULT '', -- the scheduler's, where the state does not say
    ADD COLUMN cancelled_by  text NOT NULL DEFAULT '',
    ADD COLUMN mail_to       text, -- null until the scheduler has been asked
    ADD COLUMN no_mail       boolean NOT NULL DEFAULT false;

ALTER TABLE launches
    DROP CONSTRAINT launches_health_check,
    ADD CONSTRAINT launches_health_check CHECK (health IN ('ok', 'unknown', 'crashed', 'stalled', 'hung')) NOT VALID;

-- A message about a crash has incident 0, and the topic 'crash' and its job's id. These are for mail alone.
ALTER TABLE chat_outbox
    ADD COLUMN owner     text,
    ADD COLUMN array_id  text, -- the same for all tasks of an array
    ADD COLUMN due_at    timestamptz;
CREATE INDEX chat_outbox_by_owner ON chat_outbox (route, owner, done_at) WHERE owner IS NOT NULL;
CREATE INDEX chat_outbox_by_array ON chat_outbox (route, array_id, done_at) WHERE array_id IS NOT NULL;

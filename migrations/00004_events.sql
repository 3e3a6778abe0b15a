-- +goose Up

-- The feed. Each event is whole in itself, so it outlives its job.
CREATE TABLE events (
    id    bigint PRIMARY KEY,
    at    timestamptz NOT NULL DEFAULT now(),
    body  jsonb NOT NULL -- an events.Event
);
CREATE INDEX events_by_time ON events (at);

-- Ids come from this row and not from a sequence. Its lock is held until commit,
-- so events become visible in the order of their ids, with no holes.
CREATE TABLE event_counter (
    only_row  boolean PRIMARY KEY DEFAULT true CHECK (only_row),
    last_id   bigint NOT NULL
);
INSERT INTO event_counter (last_id) VALUES (0);

-- Where each chat route has got to. Its URL and secret stay in the config file.
CREATE TABLE chat_routes (
    name           text PRIMARY KEY,
    last_event_id  bigint NOT NULL, -- events up to here have been considered
    next_send_at   timestamptz NOT NULL DEFAULT now(),
    failures       integer NOT NULL DEFAULT 0, -- in a row
    last_error     text NOT NULL DEFAULT ''
);

-- The outbox: one row for each message that a route owes, or has sent, about an incident.
CREATE TABLE chat_outbox (
    route        text NOT NULL REFERENCES chat_routes ON DELETE CASCADE,
    incident_id  bigint NOT NULL,
    topic        text NOT NULL, -- 'opened', 'resolved', or 'notice' and an event's id
    event        jsonb NOT NULL,
    event_id     bigint NOT NULL,
    queued_at    timestamptz NOT NULL DEFAULT now(),
    done_at      timestamptz,
    refusal      text, -- why the service would not take it
    PRIMARY KEY (route, incident_id, topic)
);
CREATE INDEX chat_outbox_due ON chat_outbox (route, event_id) WHERE done_at IS NULL;

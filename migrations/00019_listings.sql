-- +goose Up

-- When each cluster's poller last reported.
CREATE TABLE listings (
    cluster    text NOT NULL,
    scheduler  text NOT NULL,
    listed_at  timestamptz NOT NULL,
    PRIMARY KEY (cluster, scheduler)
);

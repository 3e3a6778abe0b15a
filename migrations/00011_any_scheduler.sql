-- +goose Up

-- The server refuses a scheduler that it does not know, so a new one needs no migration.
ALTER TABLE jobs DROP CONSTRAINT jobs_scheduler_check;

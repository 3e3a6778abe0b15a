-- +goose Up

ALTER TABLE jobs
    ADD COLUMN unwatched_reason  text NOT NULL DEFAULT '', -- why it, or a launch of it, ran unwatched
    ADD COLUMN ignored_settings  text NOT NULL DEFAULT ''; -- which of its own could not be read

-- Which of the node's ranks' output is not captured, and why.
ALTER TABLE launch_nodes ADD COLUMN output_note text NOT NULL DEFAULT '';

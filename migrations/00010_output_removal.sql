-- +goose Up

ALTER TABLE output_usage
    -- Why it is expired. Empty if that was not recorded.
    ADD COLUMN removed_for text NOT NULL DEFAULT '' CHECK (removed_for IN ('', 'age', 'space', 'request')),
    ADD COLUMN removed_by  text NOT NULL DEFAULT '',
    -- The copies in verdicts, stacks and actions are gone too, and no more can come.
    ADD COLUMN cleared     boolean NOT NULL DEFAULT false;

-- A diagnose.Verdict less the lines that it quotes.
CREATE FUNCTION without_output(verdict jsonb) RETURNS jsonb IMMUTABLE
RETURN CASE WHEN verdict @? '$.roles[*].last_output' THEN jsonb_set(verdict, '{roles}', (
    SELECT jsonb_agg(role - 'last_output' ORDER BY n) FROM jsonb_array_elements(verdict->'roles') WITH ORDINALITY r (role, n)
)) ELSE verdict END;

-- These have outlived their jobs, and so the time for which output is kept.
UPDATE actions SET evidence = without_output(evidence) WHERE job_id IS NULL;

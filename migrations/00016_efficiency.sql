-- +goose Up

-- A wire.Machine.
ALTER TABLE launch_nodes
    ADD COLUMN memory_mib      integer NOT NULL DEFAULT 0,
    ADD COLUMN memory_limited  boolean NOT NULL DEFAULT false,
    ADD COLUMN core_threads    smallint NOT NULL DEFAULT 0,
    ADD COLUMN gpu             boolean NOT NULL DEFAULT false;

ALTER TABLE launches ADD COLUMN program_name text NOT NULL DEFAULT '';

-- Marks for 'culprit' and 'straggler' mostly tell of a program's own faults. They are kept, and not counted.
ALTER TABLE node_marks
    DROP CONSTRAINT node_marks_reason_check,
    ADD CONSTRAINT node_marks_reason_check CHECK (reason IN ('culprit', 'straggler', 'lost', 'in_kernel', 'slow', 'crash')),
    ADD COLUMN launch_id  bigint, -- of the latest time in the job
    ADD COLUMN detail     text NOT NULL DEFAULT '';

INSERT INTO node_marks (job_id, node, reason, at, launch_id, detail)
SELECT DISTINCT ON (i.job_id, node) i.job_id, node, 'in_kernel', i.opened_at, i.launch_id, 'A rank was stuck in the kernel, and the job was held up.'
FROM incidents i, jsonb_path_query(i.verdict, '$.roles[*] ? (@.doing like_regex "^(is|are) stuck in the kernel" && @.nodes.size() == 1).nodes[0]') name,
     LATERAL (SELECT name #>> '{}' AS node) n
WHERE node IS NOT NULL
ORDER BY i.job_id, node, i.opened_at DESC;

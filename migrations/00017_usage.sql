-- +goose Up

-- When the scheduler had a job suspended.
CREATE TABLE suspensions (
    job_id    bigint NOT NULL REFERENCES jobs ON DELETE CASCADE,
    began_at  timestamptz NOT NULL,
    ended_at  timestamptz, -- null if it was never resumed
    PRIMARY KEY (job_id, began_at)
);

-- The launch was suspended, or looked it. Until now only the verdict's words said so.
ALTER TABLE health_changes ADD COLUMN paused boolean NOT NULL DEFAULT false;
UPDATE health_changes SET paused = true WHERE health = 'unknown' AND summary LIKE '%ts clocks are paused.';

INSERT INTO suspensions
SELECT DISTINCT ON (job_id, at) job_id, at, until FROM (
    SELECT l.job_id, c.at, c.summary, coalesce(lead(c.at) OVER (PARTITION BY l.id ORDER BY c.at), l.ended_at) AS until
    FROM health_changes c JOIN launches l ON l.id = c.launch_id
    WHERE l.id IN (SELECT launch_id FROM health_changes WHERE paused)) changes
WHERE summary LIKE 'The job is suspended%' AND until IS NOT NULL;
INSERT INTO suspensions SELECT j.id, coalesce(max(c.at), now()), NULL
FROM jobs j LEFT JOIN health_changes c ON c.launch_id = j.launch_id AND c.paused
WHERE j.state = 'suspended' GROUP BY j.id ON CONFLICT DO NOTHING;

-- The time from one moment to another, which is none if that comes first. A null end is for ever.
CREATE FUNCTION span(began timestamptz, ended timestamptz) RETURNS tstzmultirange IMMUTABLE PARALLEL SAFE
RETURN tstzmultirange(tstzrange(began, CASE WHEN ended < began THEN began ELSE ended END));

CREATE FUNCTION hours(times tstzmultirange) RETURNS float8 IMMUTABLE PARALLEL SAFE
RETURN (SELECT coalesce(sum(date_part('epoch', upper(part) - lower(part))), 0) / 3600 FROM unnest(times) part);

-- When a job had its cores, within a period.
CREATE FUNCTION run_time(job jobs, since timestamptz, until timestamptz) RETURNS tstzmultirange STABLE PARALLEL SAFE
RETURN span(greatest(job.started_at, since), least(job.ended_at, until))
     - (SELECT coalesce(range_agg(part), '{}') FROM suspensions s, unnest(span(s.began_at, s.ended_at)) part WHERE s.job_id = job.id);

-- When each of a job's launches was live and when it was held up, within some of the job's time.
-- +goose StatementBegin
CREATE FUNCTION launch_times(job bigint, within tstzmultirange) RETURNS TABLE (size integer, live tstzmultirange, held tstzmultirange) STABLE PARALLEL SAFE
BEGIN ATOMIC
    SELECT greatest(l.size, 1), (span(l.started_at, l.ended_at) + held) * within, held * within
    FROM launches l, LATERAL (
        SELECT CASE WHEN count(*) = 0 THEN '{}' ELSE range_agg(part) - (
            SELECT coalesce(range_agg(tstzrange(at, until)), '{}')
            FROM (SELECT at, paused, lead(at) OVER (ORDER BY at) AS until FROM health_changes WHERE launch_id = l.id) changes WHERE paused) END AS held
        FROM incidents i, unnest(span(i.held_since, i.resolved_at)) part WHERE i.launch_id = l.id) holds
    WHERE l.job_id = job AND NOT l.withdrawn
      AND (span(l.started_at, l.ended_at) && within OR l.id = ANY (ARRAY(SELECT launch_id FROM incidents WHERE job_id = job)));
END;
-- +goose StatementEnd

-- At each moment a job's cores are shared among its live launches by their ranks, and those of the
-- launches that are held up are wasted. Where the scheduler has not told the cores, a rank counts as one.
CREATE FUNCTION wasted_core_hours(job jobs, since timestamptz, until timestamptz) RETURNS float8 STABLE PARALLEL SAFE
RETURN (
    SELECT coalesce(sum(date_part('epoch', next - at) / 3600 * held * CASE WHEN job.cores > 0 THEN job.cores::float8 / live ELSE 1 END), 0)
    FROM (
        SELECT at, lead(at) OVER times AS next, (sum(sum(more_live)) OVER times)::float8 AS live, (sum(sum(more_held)) OVER times)::float8 AS held
        FROM (SELECT range_agg(part) * run_time(job, since, until) AS within
              FROM incidents i, unnest(span(i.held_since, i.resolved_at)) part WHERE i.job_id = job.id) trouble, launch_times(job.id, within) l, LATERAL (
            SELECT lower(part), l.size, 0 FROM unnest(l.live) part UNION ALL SELECT upper(part), -l.size, 0 FROM unnest(l.live) part UNION ALL
            SELECT lower(part), 0, l.size FROM unnest(l.held) part UNION ALL SELECT upper(part), 0, -l.size FROM unnest(l.held) part) edges (at, more_live, more_held)
        GROUP BY at WINDOW times AS (ORDER BY at)) stretches
    WHERE held > 0);

-- A row is one job in one month (UTC). It names the job in full, because it outlives the job.
CREATE TABLE usage (
    job_id      bigint NOT NULL,
    began_at    timestamptz NOT NULL,
    ended_at    timestamptz NOT NULL,
    held_from   timestamptz, -- its waste lies between these
    held_until  timestamptz,
    used        float8 NOT NULL, -- core-hours, as are the next two
    wasted      float8 NOT NULL,
    saved       float8 NOT NULL,
    is_first    boolean NOT NULL, -- of the job's rows
    hung        boolean NOT NULL, -- each is set in one of a job's rows at most
    crashed     boolean NOT NULL,
    month       text COLLATE "C" NOT NULL,
    cluster     text NOT NULL,
    owner       text NOT NULL,
    account     text NOT NULL,
    partition   text NOT NULL,
    program     text NOT NULL,
    PRIMARY KEY (job_id, began_at)
);
CREATE INDEX usage_by_end ON usage (ended_at);
CREATE INDEX usage_by_owner ON usage (owner);

ALTER TABLE jobs ADD COLUMN in_usage boolean NOT NULL DEFAULT false;
CREATE INDEX jobs_not_in_usage ON jobs (ended_at) WHERE NOT in_usage AND started_at IS NOT NULL;

-- The rows that the other jobs would have as of now.
CREATE VIEW open_usage AS
SELECT j.id AS job_id, began_at, piece.ended_at,
       CASE WHEN wasted > 0 THEN greatest(began_at, trouble.held_from) END AS held_from,
       CASE WHEN wasted > 0 THEN least(piece.ended_at, trouble.held_until) END AS held_until,
       used, wasted,
       CASE WHEN is_last AND j.time_limit IS NOT NULL AND trouble.held_from IS NOT NULL AND j.ended_at IS NOT NULL
                 AND EXISTS (SELECT FROM actions WHERE job_id = j.id AND state = 'done')
            THEN j.cores * greatest(date_part('epoch', j.time_limit) / 3600 - hours(run_time(j, NULL, NULL)), 0) ELSE 0 END AS saved,
       is_first,
       (is_first OR hung_at >= began_at) AND (is_last OR hung_at < piece.ended_at) AND hung_at IS NOT NULL AS hung,
       (is_first OR crashed_at >= began_at) AND (is_last OR crashed_at < piece.ended_at) AND crashed_at IS NOT NULL AS crashed,
       to_char(month, 'YYYY-MM') COLLATE "C" AS month, j.cluster, j.owner, j.account, j.partition, coalesce(work.program, '') AS program
FROM jobs j,
     LATERAL (SELECT greatest(j.started_at, coalesce(j.ended_at, now())) AS until) run,
     LATERAL (SELECT min(held_since) AS held_from, max(coalesce(resolved_at, now())) AS held_until,
                     min(opened_at) FILTER (WHERE health = 'hung' OR resolution = 'ended') AS hung_at
              FROM incidents WHERE job_id = j.id) trouble,
     -- The program is that of the launch with the most ranks and time.
     LATERAL (SELECT (array_agg(coalesce(nullif(program_name, ''), left(substring(command FROM '^(?:\S*/)?(\S*)'), 256))
                                ORDER BY size * date_part('epoch', coalesce(ended_at, now()) - started_at) DESC))[1] AS program,
                     min(ended_at) FILTER (WHERE health = 'crashed') AS crashed_at
              FROM launches WHERE job_id = j.id AND NOT withdrawn) work,
     -- No job runs for ten years, whatever a scheduler says of its start.
     generate_series(date_trunc('month', greatest(j.started_at, until - interval '10 years') AT TIME ZONE 'UTC'), until AT TIME ZONE 'UTC', '1 month') month,
     LATERAL (SELECT greatest(j.started_at, month AT TIME ZONE 'UTC') AS began_at, least(until, (month + '1 month') AT TIME ZONE 'UTC') AS ended_at) piece,
     LATERAL (SELECT began_at = j.started_at AS is_first, piece.ended_at = until AS is_last,
                     CASE WHEN j.cores = 0 THEN (SELECT coalesce(sum(size * hours(live)), 0) FROM launch_times(j.id, run_time(j, began_at, piece.ended_at)))
                          WHEN EXISTS (SELECT FROM suspensions WHERE job_id = j.id) THEN j.cores * hours(run_time(j, began_at, piece.ended_at))
                          ELSE j.cores * date_part('epoch', piece.ended_at - began_at) / 3600 END AS used,
                     CASE WHEN trouble.held_from IS NULL THEN 0 ELSE wasted_core_hours(j, began_at, piece.ended_at) END AS wasted OFFSET 0) costs
WHERE NOT j.in_usage AND j.started_at IS NOT NULL AND (began_at < piece.ended_at OR is_first);

-- Late news of a job has its rows made again.
-- +goose StatementBegin
CREATE FUNCTION reopen_usage() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    DELETE FROM usage WHERE job_id = NEW.id;
    NEW.in_usage = false;
    RETURN NEW;
END $$;
-- +goose StatementEnd
CREATE TRIGGER reopen_usage BEFORE UPDATE OF started_at, ended_at, cores, time_limit, account, partition, launch_id, health ON jobs
    FOR EACH ROW WHEN (OLD.in_usage) EXECUTE FUNCTION reopen_usage();

-- The groups of a sign-in that make its user the lead of accounts.
ALTER TABLE sessions ADD COLUMN groups text[] NOT NULL DEFAULT '{}';
ALTER TABLE sign_in_links ADD COLUMN groups text[] NOT NULL DEFAULT '{}';

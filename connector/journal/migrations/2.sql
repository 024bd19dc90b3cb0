-- Lines, outages, pauses, arrivals and the audit trail. Totals are kept by the code, not by triggers.

DROP TRIGGER job_added;
DROP TRIGGER job_moved;
DROP TRIGGER file_added;
DROP TRIGGER file_refused_or_retried;
DROP TRIGGER file_removed;

CREATE TABLE new_jobs (
    number          INTEGER PRIMARY KEY AUTOINCREMENT,
    id              TEXT NOT NULL,
    id_order        TEXT NOT NULL,
    fingerprint     BLOB,                      -- NULL for a local job
    schedule        TEXT,                      -- of a local job
    newest          INTEGER NOT NULL DEFAULT 1,
    query           TEXT NOT NULL,             -- lower case, here and in the other tables
    parameters      TEXT NOT NULL,
    requested_by    TEXT NOT NULL DEFAULT '',
    execution_time  TEXT NOT NULL,
    due             TEXT NOT NULL,             -- UTC with twelve decimals
    admitted_at     REAL NOT NULL,
    ready_at        REAL NOT NULL DEFAULT 0,   -- when it was first both due and known
    listed_at       REAL NOT NULL DEFAULT 0,   -- when the platform last showed it
    -- Not IN, for which SQLite would build a table at each change of a row.
    state           TEXT NOT NULL CHECK
                        (instr(' waiting running delivering done ', ' ' || state || ' ')),
    attempts        INTEGER NOT NULL DEFAULT 0 CHECK (attempts >= 0),
    turn            INTEGER,                   -- its first attempt's number, which orders a query's results
    not_before      REAL NOT NULL DEFAULT 0,
    outcome         TEXT CHECK
                        (instr(' success rejected failed cancelled replaced withdrawn ', ' ' || outcome || ' ')),
    message         TEXT NOT NULL DEFAULT '',
    result_files    TEXT NOT NULL DEFAULT '',
    row_count       INTEGER,
    size            INTEGER,
    digests         TEXT NOT NULL DEFAULT '',  -- SHA-256, one for each of its own files
    sql_hash        TEXT,
    mark_parameters TEXT,                      -- of the mark that its result moves, if any
    shortfall       TEXT,                      -- what its result lacks, for which it fails once that is sent
    discarded       TEXT,                      -- why its refused files are no longer kept
    finished_at     REAL,
    reported_at     REAL,
    resent_at       REAL,                      -- when a refused result was delivered after all
    resends         INTEGER NOT NULL DEFAULT 0,
    CHECK ((state = 'done') = (outcome IS NOT NULL) AND (state = 'done') = (finished_at IS NOT NULL)),
    CHECK (state IN ('waiting', 'done') OR turn IS NOT NULL),
    CHECK (newest OR state <> 'waiting')
);
INSERT INTO new_jobs (number, id, id_order, fingerprint, schedule, newest, query, parameters, execution_time,
                      due, admitted_at, ready_at, listed_at, state, attempts, turn, not_before, outcome,
                      message, result_files, row_count, mark_parameters, discarded, finished_at, reported_at,
                      resent_at, resends)
SELECT number, id,
       CASE typeof(id_order) WHEN 'integer' THEN printf('0%019d', id_order) ELSE '1' || id END,
       fingerprint,
       -- The Id of a triggered run has a suffix after the Z.
       CASE WHEN fingerprint IS NULL THEN
           lower(json_extract(parameters, '$.job')) || CASE WHEN id LIKE '%Z' THEN '' ELSE ' (triggered)' END
       END,
       newest, query, parameters, execution_time, due, admitted_at,
       max(admitted_at, CAST(strftime('%s', substr(due, 1, 19)) AS REAL)), admitted_at,
       state, attempts, position, not_before, outcome, message, result_files, row_count,
       (SELECT marks.parameters FROM marks WHERE marks.job = jobs.number AND marks.job <> 0),
       (SELECT 'A later run has taken over its rows, so they would arrive twice.'
        FROM files WHERE files.job = jobs.number AND overtaken),
       finished_at, reported_at, resent_at, resends
FROM jobs;
DROP TABLE jobs;
ALTER TABLE new_jobs RENAME TO jobs;
CREATE INDEX jobs_by_id ON jobs (id);
CREATE INDEX jobs_waiting ON jobs (query, due, id_order) WHERE state = 'waiting';
CREATE INDEX jobs_running ON jobs (query) WHERE state = 'running';
CREATE INDEX jobs_started ON jobs (query, turn)
    WHERE turn IS NOT NULL AND state <> 'done' AND state <> 'delivering';
CREATE INDEX jobs_done ON jobs (finished_at) WHERE finished_at IS NOT NULL;
CREATE INDEX jobs_scheduled ON jobs (schedule, state, finished_at) WHERE schedule IS NOT NULL;

-- Each query's first waiting job, so that a claim costs the same however many jobs or queries wait.
CREATE TABLE lines (
    query        TEXT PRIMARY KEY,
    job          INTEGER NOT NULL,
    due          TEXT NOT NULL,
    id_order     TEXT NOT NULL,
    parked_on    TEXT,  -- the source that it waits for, which keeps it out of a claim's way
    parked_until REAL
) WITHOUT ROWID;
CREATE INDEX lines_in_order ON lines (parked_on, due, id_order);
CREATE INDEX lines_parked ON lines (parked_until) WHERE parked_until IS NOT NULL;
INSERT INTO lines (query, job, due, id_order)
SELECT query, number, due, id_order FROM jobs
WHERE number IN (SELECT (SELECT number FROM jobs WHERE state = 'waiting' AND query = waiting.query
                         ORDER BY due, id_order LIMIT 1)
                 FROM (SELECT DISTINCT query FROM jobs WHERE state = 'waiting') AS waiting);

-- Results that the platform doesn't have yet. One with a refusal is kept, but not sent.
CREATE TABLE new_files (
    number        INTEGER PRIMARY KEY AUTOINCREMENT,
    job           INTEGER NOT NULL REFERENCES jobs ON DELETE CASCADE,
    query         TEXT NOT NULL,
    turn          INTEGER NOT NULL,
    own_handler   TEXT,  -- the query's when it ran, for use if the query has since been removed
    name          TEXT NOT NULL,
    original_name TEXT,
    content_type  TEXT NOT NULL,
    row_count     INTEGER,
    size          INTEGER NOT NULL,
    digest        BLOB NOT NULL,
    may_be_there  INTEGER NOT NULL DEFAULT 0,  -- a try has begun whose end we don't know
    refusal       TEXT,
    receipt       INTEGER,
    spool_key     TEXT,
    inline        BLOB,
    CHECK ((inline IS NULL) <> (spool_key IS NULL))
);
INSERT INTO new_files (number, job, query, turn, own_handler, name, content_type, row_count, size, digest,
                       may_be_there, refusal, spool_key, inline)
SELECT number, job, query, position, handler, name, content_type,
       (SELECT row_count FROM jobs WHERE jobs.number = files.job), size, digest,
       -- Only the first of a query's unsent files can have been tried.
       number IS (SELECT number FROM files AS unsent WHERE refusal IS NULL AND query = files.query
                  ORDER BY position, number LIMIT 1),
       refusal, spool_key, inline
FROM files WHERE NOT overtaken;
DROP TABLE files;
ALTER TABLE new_files RENAME TO files;
CREATE INDEX files_by_job ON files (job);
CREATE INDEX files_unsent ON files (query, turn, number) WHERE refusal IS NULL;
CREATE INDEX files_in_order ON files (turn, number, query) WHERE refusal IS NULL;
CREATE INDEX files_kept ON files (job, size) WHERE refusal IS NOT NULL;

-- What one file of several adds to its query's set of what was sent.
CREATE TABLE receipts (
    number     INTEGER PRIMARY KEY AUTOINCREMENT,
    job        INTEGER NOT NULL,
    query      TEXT NOT NULL,
    parameters TEXT NOT NULL,
    arrived    INTEGER NOT NULL DEFAULT 0,
    size       INTEGER NOT NULL,
    digest     BLOB NOT NULL,
    spool_key  TEXT,
    inline     BLOB
);
CREATE INDEX receipts_by_mark ON receipts (query, parameters);

-- Files of increments and folders that the platform has, until it also has a Success that names them.
CREATE TABLE arrivals (
    number     INTEGER PRIMARY KEY AUTOINCREMENT,
    query      TEXT NOT NULL,
    parameters TEXT NOT NULL,
    name       TEXT NOT NULL,
    row_count  INTEGER,
    job        INTEGER NOT NULL  -- the one that is to name it
);
CREATE INDEX arrivals_by_mark ON arrivals (query, parameters);
CREATE INDEX arrivals_by_job ON arrivals (job);

ALTER TABLE statuses ADD COLUMN in_flight INTEGER NOT NULL DEFAULT 0;
ALTER TABLE statuses ADD COLUMN refusal TEXT;  -- set while the row is set aside
ALTER TABLE statuses ADD COLUMN refusals INTEGER NOT NULL DEFAULT 0;
UPDATE statuses SET in_flight = 1 WHERE number <= (SELECT last_status FROM status_file);
CREATE INDEX statuses_in_flight ON statuses (job) WHERE in_flight = 1;
CREATE INDEX statuses_set_aside ON statuses (refusals, number) WHERE refusal IS NOT NULL;

-- The one status file in flight, so that every retry has the same name and bytes.
CREATE TABLE new_status_file (
    name         TEXT NOT NULL,
    body         BLOB NOT NULL,
    layout       TEXT,  -- a digest of the settings that shaped it
    may_be_there INTEGER NOT NULL
);
INSERT INTO new_status_file SELECT name, body, NULL, 1 FROM status_file;
DROP TABLE status_file;
ALTER TABLE new_status_file RENAME TO status_file;

ALTER TABLE marks RENAME COLUMN position TO value;
ALTER TABLE marks ADD COLUMN origin TEXT;  -- JSON; NULL takes on that of the next run

CREATE TABLE outages (
    scope    TEXT NOT NULL,
    name     TEXT NOT NULL,
    trouble  TEXT NOT NULL,
    cause    TEXT NOT NULL,
    since    REAL NOT NULL,
    tries    INTEGER NOT NULL,
    tried_at REAL NOT NULL,
    retry_at REAL NOT NULL,
    answers  INTEGER NOT NULL,
    room     INTEGER NOT NULL,
    PRIMARY KEY (scope, name)
) WITHOUT ROWID;

-- The source '*' stands for all. One that has ended stays, so that `wait` can leave its time out.
CREATE TABLE pauses (source TEXT PRIMARY KEY, since REAL NOT NULL, until REAL) WITHOUT ROWID;

-- Finished jobs, pruned or not. Those from before this format are under the query ''.
CREATE TABLE outcomes (
    query   TEXT NOT NULL,
    outcome TEXT NOT NULL,
    count   INTEGER NOT NULL,
    last_at REAL,
    PRIMARY KEY (query, outcome)
) WITHOUT ROWID;
INSERT INTO outcomes
SELECT query, outcome, count(*), max(finished_at) FROM jobs
WHERE outcome IS NOT NULL AND outcome <> 'rejected' GROUP BY query, outcome;
INSERT INTO outcomes
SELECT '', name, value - (SELECT total(count) FROM outcomes WHERE outcome = name), NULL FROM totals
WHERE kind = 'jobs' AND name NOT IN ('waiting', 'running', 'delivering')
ON CONFLICT (query, outcome) DO UPDATE SET count = count + excluded.count;
DROP TABLE totals;

-- A running sum, so that a claim doesn't have to add up files.
CREATE TABLE unsent_bytes (query TEXT PRIMARY KEY, size INTEGER NOT NULL) WITHOUT ROWID;
INSERT INTO unsent_bytes SELECT query, sum(size) FROM files WHERE refusal IS NULL GROUP BY query;

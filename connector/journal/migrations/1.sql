-- A released migration is never edited. A change to the format is a new file with the next number.

CREATE TABLE facts (name TEXT PRIMARY KEY, value NOT NULL) WITHOUT ROWID;

CREATE TABLE jobs (
    number            INTEGER PRIMARY KEY AUTOINCREMENT,
    id                TEXT NOT NULL,
    id_order          NOT NULL,  -- no type, so that numbers sort as numbers
    fingerprint       BLOB,      -- NULL for a local job
    newest            INTEGER NOT NULL DEFAULT 1,
    query             TEXT NOT NULL,  -- lower case, here and in the other tables
    parameters        TEXT NOT NULL,
    execution_time    TEXT NOT NULL,
    due               TEXT NOT NULL,  -- UTC with twelve decimals
    admitted_at       REAL NOT NULL,
    state             TEXT NOT NULL CHECK (state IN ('waiting', 'running', 'delivering', 'done')),
    attempts          INTEGER NOT NULL DEFAULT 0 CHECK (attempts >= 0),
    position          INTEGER,   -- an attempt's number, which orders a query's results
    not_before        REAL NOT NULL DEFAULT 0,
    unreachable_since REAL,
    outcome           TEXT CHECK (outcome IN ('success', 'rejected', 'failed', 'cancelled', 'replaced')),
    message           TEXT NOT NULL DEFAULT '',
    result_files      TEXT NOT NULL DEFAULT '',
    row_count         INTEGER,
    finished_at       REAL,
    reported_at       REAL,
    resent_at         REAL,      -- when a refused result was delivered after all
    resends           INTEGER NOT NULL DEFAULT 0,
    CHECK ((state = 'done') = (outcome IS NOT NULL) AND (state = 'done') = (finished_at IS NOT NULL)),
    CHECK (state IN ('waiting', 'done') OR position IS NOT NULL),
    CHECK (newest OR state <> 'waiting')
);
CREATE INDEX jobs_by_id ON jobs (id);
CREATE INDEX jobs_waiting ON jobs (query, due, id_order) WHERE state = 'waiting';
CREATE INDEX jobs_started ON jobs (query, position) WHERE position IS NOT NULL AND state <> 'done' AND state <> 'delivering';
CREATE INDEX jobs_done ON jobs (finished_at) WHERE finished_at IS NOT NULL;

CREATE TABLE attempts (
    number     INTEGER PRIMARY KEY AUTOINCREMENT,
    job        INTEGER NOT NULL REFERENCES jobs ON DELETE CASCADE,
    started_at REAL NOT NULL,
    ended_at   REAL,
    ending     TEXT
);
CREATE INDEX attempts_by_job ON attempts (job);

-- Results that the platform doesn't have yet. One with a refusal is kept, but not sent.
CREATE TABLE files (
    number       INTEGER PRIMARY KEY AUTOINCREMENT,
    job          INTEGER NOT NULL REFERENCES jobs ON DELETE CASCADE,
    query        TEXT NOT NULL,
    position     INTEGER NOT NULL,
    handler      TEXT NOT NULL,
    name         TEXT NOT NULL,
    content_type TEXT NOT NULL,
    size         INTEGER NOT NULL,
    digest       BLOB NOT NULL,
    spool_key    TEXT,
    refusal      TEXT,
    overtaken    INTEGER NOT NULL DEFAULT 0,  -- a refused increment whose rows a later run took
    inline       BLOB,
    CHECK ((inline IS NULL) <> (spool_key IS NULL))
);
CREATE INDEX files_by_job ON files (job);
CREATE INDEX files_unsent ON files (query, position, number) WHERE refusal IS NULL;

CREATE TABLE statuses (
    number         INTEGER PRIMARY KEY AUTOINCREMENT,
    job            INTEGER NOT NULL REFERENCES jobs,
    request_id     TEXT NOT NULL,
    execution_time TEXT NOT NULL,
    status         TEXT NOT NULL CHECK (status IN ('accepted', 'rejected', 'success', 'failed', 'cancelled')),
    message        TEXT NOT NULL,
    at             REAL NOT NULL,
    result_files   TEXT NOT NULL,
    row_count      INTEGER
);
CREATE INDEX statuses_by_job ON statuses (job);

-- The one status file in flight, so that every retry has the same name and bytes.
CREATE TABLE status_file (
    only_row    INTEGER PRIMARY KEY CHECK (only_row = 1),
    name        TEXT NOT NULL,
    body        BLOB NOT NULL,
    last_status INTEGER NOT NULL
);

-- A mark with a job number takes effect when that job's result is acknowledged; 0 is the one in effect.
CREATE TABLE marks (
    query      TEXT NOT NULL,
    parameters TEXT NOT NULL,
    job        INTEGER NOT NULL,
    position   TEXT,
    since      TEXT,
    spool_key  TEXT,
    PRIMARY KEY (query, parameters, job)
) WITHOUT ROWID;
CREATE INDEX marks_pending ON marks (job) WHERE job <> 0;

CREATE TABLE schedules (name TEXT PRIMARY KEY, rule TEXT NOT NULL, handled_until REAL NOT NULL) WITHOUT ROWID;

-- Running sums, so that neither a claim nor a metric has to count rows.
CREATE TABLE totals (kind TEXT, name TEXT, value INTEGER NOT NULL, PRIMARY KEY (kind, name)) WITHOUT ROWID;

CREATE TRIGGER job_added AFTER INSERT ON jobs BEGIN
    INSERT INTO totals VALUES ('jobs', coalesce(new.outcome, new.state), 1)
        ON CONFLICT (kind, name) DO UPDATE SET value = value + 1;
END;
CREATE TRIGGER job_moved AFTER UPDATE OF state ON jobs BEGIN
    INSERT INTO totals VALUES ('jobs', coalesce(new.outcome, new.state), 1), ('jobs', old.state, -1)
        ON CONFLICT (kind, name) DO UPDATE SET value = value + excluded.value;
END;
CREATE TRIGGER file_added AFTER INSERT ON files BEGIN
    INSERT INTO totals VALUES ('unsent', new.handler, new.size)
        ON CONFLICT (kind, name) DO UPDATE SET value = value + excluded.value;
END;
CREATE TRIGGER file_refused_or_retried AFTER UPDATE OF refusal ON files BEGIN
    UPDATE totals SET value = value + new.size * ((new.refusal IS NULL) - (old.refusal IS NULL))
        WHERE kind = 'unsent' AND name = new.handler;
END;
CREATE TRIGGER file_removed AFTER DELETE ON files WHEN old.refusal IS NULL BEGIN
    UPDATE totals SET value = value - old.size WHERE kind = 'unsent' AND name = old.handler;
END;

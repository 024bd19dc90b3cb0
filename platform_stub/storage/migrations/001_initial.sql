-- Times are fixed-width UTC text (see times.py), unless a column says epoch seconds.

CREATE TABLE certificates (
    fingerprint TEXT PRIMARY KEY,
    subject     TEXT NOT NULL,
    pem         TEXT NOT NULL,
    expires_at  TEXT NOT NULL,
    connectors  TEXT NOT NULL  -- JSON array of the names it may act as
);

CREATE TABLE requests (
    -- AUTOINCREMENT, because a connector remembers Ids: a deleted one must never come back.
    id             INTEGER PRIMARY KEY AUTOINCREMENT,
    connector      TEXT NOT NULL,
    query          TEXT NOT NULL,
    parameters     TEXT NOT NULL,
    execution_time TEXT NOT NULL,
    status         TEXT NOT NULL DEFAULT 'Queued' CHECK (status IN
                       ('Queued', 'Accepted', 'Cancelling', 'Success', 'Rejected', 'Failed', 'Cancelled')),
    message        TEXT NOT NULL DEFAULT '',
    result_file    TEXT NOT NULL DEFAULT '',
    row_count      INTEGER,
    created_by     TEXT NOT NULL,
    created_at     TEXT NOT NULL
);
-- The ordinary poll and the sweep each read an index that holds only their rows, in their order.
CREATE INDEX requests_unanswered ON requests (connector, execution_time, id, status)
    WHERE status IN ('Queued', 'Cancelling');
CREATE INDEX requests_open ON requests (connector, execution_time, id, status)
    WHERE status IN ('Queued', 'Accepted', 'Cancelling');
CREATE INDEX requests_for_catalogs ON requests (connector) WHERE query = 'connector:catalog';

CREATE TABLE request_changes (
    request_id     INTEGER NOT NULL REFERENCES requests ON DELETE CASCADE,
    changed_at     TEXT NOT NULL,
    action         TEXT NOT NULL CHECK (action IN ('Edited', 'Re-queued', 'Cancelling')),
    execution_time TEXT NOT NULL  -- as it was before the change
);
CREATE INDEX request_changes_by_request ON request_changes (request_id);

CREATE TABLE files (
    id          INTEGER PRIMARY KEY,
    name        TEXT NOT NULL,
    handler     TEXT NOT NULL,
    size        INTEGER NOT NULL,
    sha256      BLOB NOT NULL,
    senders     TEXT NOT NULL,  -- JSON array of the connectors its certificate could act as
    received_at REAL NOT NULL,  -- epoch seconds
    times_sent  INTEGER NOT NULL DEFAULT 1,
    UNIQUE (name, handler)
);

-- Rows of status files, as text and exactly as they were sent.
CREATE TABLE status_rows (
    id             INTEGER PRIMARY KEY,
    file_id        INTEGER NOT NULL REFERENCES files,
    request_id     TEXT NOT NULL,
    connector      TEXT NOT NULL,
    execution_time TEXT NOT NULL,
    status         TEXT NOT NULL,
    message        TEXT NOT NULL,
    result_file    TEXT NOT NULL,
    row_count      TEXT NOT NULL,
    outcome        TEXT NOT NULL CHECK (outcome IN ('waiting', 'applied', 'ignored', 'bad')),
    reason         TEXT NOT NULL
);
CREATE INDEX status_rows_by_request ON status_rows (request_id);
CREATE INDEX status_rows_waiting ON status_rows (id) WHERE outcome = 'waiting';
CREATE INDEX status_rows_bad ON status_rows (id) WHERE outcome = 'bad';

CREATE TABLE users (
    id            INTEGER PRIMARY KEY AUTOINCREMENT,
    name          TEXT NOT NULL UNIQUE COLLATE NOCASE,
    admin         INTEGER NOT NULL DEFAULT 0,
    password_hash TEXT
);
INSERT INTO users (name, admin) VALUES ('admin', 1);

CREATE TABLE groups (
    id   INTEGER PRIMARY KEY AUTOINCREMENT,
    name TEXT NOT NULL UNIQUE COLLATE NOCASE
);

CREATE TABLE members (
    group_id INTEGER NOT NULL REFERENCES groups ON DELETE CASCADE,
    user_id  INTEGER NOT NULL REFERENCES users ON DELETE CASCADE,
    PRIMARY KEY (group_id, user_id)
);

CREATE TABLE tokens (
    id         INTEGER PRIMARY KEY AUTOINCREMENT,
    sha256     BLOB NOT NULL UNIQUE,
    user_id    INTEGER NOT NULL REFERENCES users ON DELETE CASCADE,
    kind       TEXT NOT NULL CHECK (kind IN ('api', 'session', 'link')),
    label      TEXT NOT NULL,
    created_at TEXT NOT NULL,
    expires_at TEXT
);

CREATE TABLE endpoints (
    id                  INTEGER PRIMARY KEY AUTOINCREMENT,
    path                TEXT NOT NULL UNIQUE COLLATE NOCASE,
    description         TEXT NOT NULL,
    type                TEXT NOT NULL,
    workstation         TEXT NOT NULL,
    connection          TEXT NOT NULL,  -- JSON, without the secrets
    sealed_secrets      TEXT NOT NULL,
    monitored_frequency TEXT NOT NULL,
    status              TEXT NOT NULL CHECK (status IN ('Online', 'Offline')),
    revision            INTEGER NOT NULL DEFAULT 1,  -- a check counts only for the revision it began with
    checked_at          TEXT,
    check_error         TEXT NOT NULL DEFAULT '',
    check_request_id    INTEGER REFERENCES requests ON DELETE SET NULL
);

CREATE TABLE api_endpoints (
    id          INTEGER PRIMARY KEY AUTOINCREMENT,
    name        TEXT NOT NULL UNIQUE COLLATE NOCASE,
    kind        TEXT NOT NULL CHECK (kind IN ('function', 'snapshot', 'import')),
    description TEXT NOT NULL,
    endpoint_id INTEGER NOT NULL REFERENCES endpoints,
    action      TEXT NOT NULL,  -- JSON: what to run, and its parameters
    cache_for   TEXT NOT NULL
);

CREATE TABLE access (
    api_endpoint_id INTEGER NOT NULL REFERENCES api_endpoints ON DELETE CASCADE,
    user_id         INTEGER REFERENCES users ON DELETE CASCADE,
    group_id        INTEGER REFERENCES groups ON DELETE CASCADE,
    CHECK ((user_id IS NULL) <> (group_id IS NULL))
);

CREATE TABLE tasks (
    id              INTEGER PRIMARY KEY AUTOINCREMENT,
    name            TEXT NOT NULL UNIQUE COLLATE NOCASE,
    api_endpoint_id INTEGER REFERENCES api_endpoints,
    endpoint_id     INTEGER REFERENCES endpoints,
    action          TEXT,  -- as in api_endpoints
    schedule        TEXT NOT NULL,
    timezone        TEXT NOT NULL,
    parent_id       INTEGER REFERENCES tasks,
    login_id        INTEGER NOT NULL REFERENCES users,
    error_email     TEXT NOT NULL,
    iterations      TEXT NOT NULL,  -- JSON
    paused          INTEGER NOT NULL,
    next_due        TEXT,
    CHECK ((api_endpoint_id IS NULL) <> (endpoint_id IS NULL)),
    CHECK ((endpoint_id IS NULL) = (action IS NULL))
);

CREATE TABLE runs (
    id          INTEGER PRIMARY KEY AUTOINCREMENT,
    task_id     INTEGER NOT NULL REFERENCES tasks ON DELETE CASCADE,
    cause       TEXT NOT NULL CHECK (cause IN ('schedule', 'chain', 'hand')),
    due_at      TEXT NOT NULL,
    state       TEXT NOT NULL DEFAULT 'READY'
                    CHECK (state IN ('READY', 'RUNNING', 'SUCCESS', 'FAILED', 'CANCELLED')),
    message     TEXT NOT NULL DEFAULT '',
    started_at  TEXT,
    finished_at TEXT,
    login_id    INTEGER REFERENCES users ON DELETE SET NULL,
    target      TEXT NOT NULL DEFAULT '',  -- the fingerprint of what it started to run
    committing  INTEGER NOT NULL DEFAULT 0  -- an import has begun to commit in the other database
);
CREATE UNIQUE INDEX runs_once_per_due_time ON runs (task_id, due_at) WHERE cause = 'schedule';
CREATE INDEX runs_by_task ON runs (task_id);
CREATE INDEX runs_unfinished ON runs (due_at, id) WHERE finished_at IS NULL;

CREATE TABLE iterations (
    run_id     INTEGER NOT NULL REFERENCES runs ON DELETE CASCADE,
    number     INTEGER NOT NULL,
    parameters TEXT NOT NULL,  -- JSON, after formulas
    request_id INTEGER,
    PRIMARY KEY (run_id, number)
);

-- A snapshot, a user's cache entry, or the output of one iteration of a run.
CREATE TABLE datasets (
    file            TEXT PRIMARY KEY,
    key             TEXT NOT NULL UNIQUE,
    api_endpoint_id INTEGER REFERENCES api_endpoints ON DELETE CASCADE,
    user_id         INTEGER REFERENCES users ON DELETE CASCADE,
    run_id          INTEGER REFERENCES runs ON DELETE CASCADE,
    row_count       INTEGER,
    created_at      TEXT NOT NULL,
    expires_at      TEXT
);

CREATE TABLE mail (
    id         INTEGER PRIMARY KEY AUTOINCREMENT,
    message_id TEXT NOT NULL,
    recipients TEXT NOT NULL,
    subject    TEXT NOT NULL,
    body       TEXT NOT NULL,
    created_at TEXT NOT NULL,
    state      TEXT NOT NULL CHECK (state IN ('mailbox', 'sending', 'sent')),
    error      TEXT NOT NULL DEFAULT '',
    retry_at   TEXT NOT NULL DEFAULT ''
);

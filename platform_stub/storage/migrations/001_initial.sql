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

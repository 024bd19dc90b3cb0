-- The sample data in plant.db. To make it again: rm plant.db && sqlite3 plant.db < plant.sql
PRAGMA page_size = 512;
CREATE TABLE meters (name TEXT PRIMARY KEY, site TEXT NOT NULL);
CREATE TABLE readings (id INTEGER PRIMARY KEY, meter TEXT REFERENCES meters, read_at TEXT, kwh REAL, note TEXT);
INSERT INTO meters VALUES ('M1', 'North'), ('M2', 'North'), ('M3', 'South');
INSERT INTO readings (meter, read_at, kwh, note) VALUES
    ('M1', '2026-03-04 00:00:00', 12.5, NULL),
    ('M2', '2026-03-04 00:00:00', 7.25, NULL),
    ('M3', '2026-03-04 00:00:00', 31.75, NULL),
    ('M1', '2026-03-04 12:00:00', 18.125, 'estimated, link down'),
    ('M2', '2026-03-04 12:00:00', 9.5, NULL),
    ('M3', '2026-03-04 12:00:00', 44.5, NULL),
    ('M1', '2026-03-05 00:00:00', 11.875, NULL),
    ('M2', '2026-03-05 00:00:00', 6.75, NULL);

-- Reading a snapshot no longer brings the right to fill it. Tasks from before keep running.
ALTER TABLE access ADD COLUMN may_schedule INTEGER NOT NULL DEFAULT 0;
ALTER TABLE tasks ADD COLUMN saved_by_admin INTEGER NOT NULL DEFAULT 1;

-- NULL until the iteration has ended, and then empty if it succeeded.
ALTER TABLE iterations ADD COLUMN error TEXT;

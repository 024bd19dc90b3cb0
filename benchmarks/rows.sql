-- The benchmark's table: a million rows of ten mixed columns, 166 MB as CSV.
CREATE TABLE t (
    id integer PRIMARY KEY, big bigint, amount numeric(18, 4), name text, ts timestamptz,
    d date, flag boolean, uid uuid, note text, f double precision
);
SELECT setseed(0.42);
INSERT INTO t
SELECT n,
       n * 7919000003,
       random() * 2e6 - 1e6,
       concat(CASE n % 4 WHEN 0 THEN 'Smith, John' WHEN 1 THEN 'say "hi" now'
                         WHEN 2 THEN 'Zoë Müller 東京' ELSE 'plain text value' END, ' #', n),
       '2024-01-01 00:00Z'::timestamptz + n * '13.000137 s'::interval,
       '2020-01-01'::date + n % 2000,
       n % 3 = 0,
       md5(n::text)::uuid,
       CASE WHEN n % 50 = 1 THEN '' WHEN n % 5 <> 0 THEN concat('note ', n % 1000) END,
       random() * 1000
FROM generate_series(1, 1000000) AS n;
VACUUM (FREEZE, ANALYZE) t;

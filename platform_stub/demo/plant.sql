-- The sample database. It has the days that the temporary table `days` lists.
CREATE TABLE meters (meter TEXT PRIMARY KEY, site TEXT);
CREATE TABLE readings (meter TEXT REFERENCES meters, taken_at TEXT, kwh REAL);
CREATE TABLE positions (portfolio TEXT, day TEXT, contract TEXT, mwh INTEGER, price REAL);

INSERT INTO meters VALUES
    ('M-101', 'North'), ('M-102', 'North'), ('M-201', 'Harbour'), ('M-202', 'Harbour'), ('M-301', 'Quarry');

-- Use peaks at noon.
WITH RECURSIVE hours (hour) AS (SELECT 0 UNION ALL SELECT hour + 1 FROM hours WHERE hour < 23)
INSERT INTO readings
SELECT meter, printf('%s %02d:00:00', day, hour), (meters.rowid * (1700 - 80 * abs(hour - 12)) + random() % 99) / 100.0
FROM meters, days, hours;

WITH portfolios (portfolio) AS (VALUES ('Hydro'), ('Solar'), ('Wind')),
     contracts (contract, cents) AS (
         VALUES ('Baseload month', 7800), ('Baseload quarter', 8150), ('Day-ahead', 7400), ('Peak month', 9200))
INSERT INTO positions
SELECT portfolio, day, contract, 350 + 25 * (random() % 22), (cents + random() % 800) / 100.0
FROM portfolios, days, contracts;

SELECT r.meter, r.read_at, r.kwh, r.note
FROM readings AS r
JOIN meters AS m ON m.name = r.meter
WHERE date(r.read_at) = :day
  AND r.meter IN (:meters)
  AND m.site = :site
ORDER BY r.meter, r.read_at;

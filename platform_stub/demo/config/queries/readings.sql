SELECT meter, taken_at, kwh
FROM readings
WHERE date(taken_at) = :day AND meter IN (:meters)
ORDER BY meter, taken_at

SELECT site, count(DISTINCT meter) AS meters, round(sum(kwh), 1) AS kwh
FROM readings JOIN meters USING (meter)
WHERE date(taken_at) = :day AND (:site IS NULL OR site = :site)
GROUP BY site
ORDER BY site

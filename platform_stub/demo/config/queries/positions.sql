SELECT portfolio, day, contract, mwh, price
FROM positions
WHERE portfolio = :portfolio AND day = :day
ORDER BY contract

-- How many diseases each donor is known to have had, of those with more than 10 cases. Protected.
-- unique: donor_id
WITH common AS (
    SELECT donor_id, value
    FROM donor_factors
    WHERE factor_group = 'morbidity'
    QUALIFY sum(value) OVER (PARTITION BY factor) > 10
)

SELECT donor_id, 'comorbidity_count' AS measure, sum(value) AS value
FROM common
GROUP BY donor_id

-- The dbGaP variables that clocks use, a row for each donor. Protected.
-- unique: donor_id
-- range: age 0 125
WITH wide AS (
    SELECT
        donor_id,
        any_value(number) FILTER (variable = 'AGE') AS age,
        any_value(number) FILTER (variable = 'SEX') AS sex_code,
        any_value(coalesce(label, value)) FILTER (variable = 'COHORT') AS cohort,
        any_value(number) FILTER (variable = 'TRISCHD') AS ischemic_minutes,
        any_value(value) FILTER (variable = 'TRISCH') AS ischemic_text,
        any_value(number) FILTER (variable = 'DTHHRDY') AS hardy_code
    FROM stg_dbgap_values
    GROUP BY donor_id
)

SELECT
    donor_id,
    age,
    CASE sex_code WHEN 1 THEN 'male' WHEN 2 THEN 'female' END AS sex,
    cohort,
    -- The text form reads "2 hour(s), 5 minute(s)", with a minus sign on either part when negative.
    coalesce(
        ischemic_minutes,
        if(contains(ischemic_text, '-'), -1, 1) * (
            60 * try_cast(regexp_extract(ischemic_text, '(\d+) hour', 1) AS DOUBLE)
            + try_cast(regexp_extract(ischemic_text, '(\d+) minute', 1) AS DOUBLE)
        )
    ) AS ischemic_minutes,
    CASE hardy_code
        WHEN 0 THEN 'Ventilator case'
        WHEN 1 THEN 'Fast death - violent'
        WHEN 2 THEN 'Fast death - natural causes'
        WHEN 3 THEN 'Intermediate death'
        WHEN 4 THEN 'Slow death'
    END AS hardy_scale
FROM wide

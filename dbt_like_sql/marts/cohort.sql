-- The slides that clocks may learn from: those with an age that are not excluded.
-- unique: slide_id
-- range: age 0 125
SELECT slide_id, donor_id, tissue, organ, age, age_kind, sex, hardy_scale, cohort, ischemic_minutes, autolysis, batch
FROM slides
WHERE age IS NOT NULL AND exclusion_reason IS NULL

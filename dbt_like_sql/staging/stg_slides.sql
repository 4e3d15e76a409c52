-- The metadata table, with each slide's organ, what the sample attributes add, and its reason for exclusion, if any.
-- unique: slide_id
-- range: age 0 125
SELECT
    raw_slides.* EXCLUDE (path, mpp) REPLACE (
        coalesce(raw_slides.ischemic_minutes, handling.ischemic_minutes) AS ischemic_minutes,
        coalesce(raw_slides.autolysis, handling.autolysis) AS autolysis,
        nullif(concat_ws(' / ', raw_slides.batch, handling.batch), '') AS batch
    ),
    split_part(tissue, ' - ', 1) AS organ,
    raw_exclusions.reason AS exclusion_reason
FROM raw_slides
LEFT JOIN raw_sample_handling AS handling USING (slide_id)
LEFT JOIN raw_exclusions USING (slide_id)

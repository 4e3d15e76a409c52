-- The metadata table, with each slide's organ and its reason for exclusion, if any.
-- unique: slide_id
-- range: age 0 125
SELECT
    raw_slides.* EXCLUDE (path, mpp),
    split_part(tissue, ' - ', 1) AS organ,
    raw_exclusions.reason AS exclusion_reason
FROM raw_slides
LEFT JOIN raw_exclusions USING (slide_id)

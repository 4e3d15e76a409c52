-- A row for each assessed slide and finding; category is null where nothing was found. Where the table has
-- pathology notes, a donor with no note or category on any slide was not assessed.
-- references: slide_id slides
WITH assessed AS (
    SELECT slide_id, donor_id, tissue
    FROM slides
    WHERE exclusion_reason IS NULL
    QUALIFY
        count(pathology_notes) OVER () = 0
        OR count(coalesce(pathology_notes, pathology_categories)) OVER (PARTITION BY donor_id) > 0
)

SELECT assessed.*, raw_pathology.category
FROM assessed
LEFT JOIN raw_pathology
    ON raw_pathology.slide_id = assessed.slide_id
    AND raw_pathology.category NOT IN ('clean_specimens', 'no_abnormalities', 'tma')

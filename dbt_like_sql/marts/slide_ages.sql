-- Age gaps beside each slide's organ, its donor's phenotypes and the columns of your own.
-- unique: slide_id
-- references: slide_id cohort
SELECT
    age_gaps.*,
    slides.* EXCLUDE (
        slide_id, donor_id, tissue, age, age_kind, batch,
        pathology_categories, pathology_notes, exclusion_reason
    )
FROM age_gaps
LEFT JOIN slides USING (slide_id)

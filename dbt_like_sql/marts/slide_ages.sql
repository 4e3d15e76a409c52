-- Age gaps beside each slide's organ and its donor's phenotypes.
-- unique: slide_id
-- references: slide_id cohort
SELECT age_gaps.*, cohort.organ, cohort.sex, cohort.hardy_scale, cohort.cohort, cohort.ischemic_minutes
FROM age_gaps
LEFT JOIN cohort USING (slide_id)

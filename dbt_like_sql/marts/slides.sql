-- Every row of the metadata table, with its donor's phenotypes and the columns of your own.
-- unique: slide_id
-- references: donor_id donors
SELECT
    stg_slides.slide_id,
    stg_slides.donor_id,
    stg_slides.tissue,
    stg_slides.organ,
    if(donors.has_several_ages, stg_slides.age, donors.age) AS age,
    if(donors.has_several_ages, stg_slides.age_kind, donors.age_kind) AS age_kind,
    donors.sex,
    donors.hardy_scale,
    donors.cohort,
    coalesce(stg_slides.ischemic_minutes, donors.ischemic_minutes) AS ischemic_minutes,
    stg_slides.pathology_categories,
    stg_slides.pathology_notes,
    stg_slides.exclusion_reason,
    stg_slides.* EXCLUDE (
        slide_id, donor_id, tissue, organ, age, age_kind, sex, hardy_scale, cohort, ischemic_minutes,
        pathology_categories, pathology_notes, exclusion_reason
    )
FROM stg_slides
LEFT JOIN donors USING (donor_id)

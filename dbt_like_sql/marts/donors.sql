-- A row for each donor with a slide. Each value comes from dbGaP, else the metadata table, else the open
-- phenotypes; age_kind says whether the age is exact or a bracket's midpoint.
-- With repeat biopsies, the age is that at the first.
-- unique: donor_id
-- range: age 0 125
WITH from_slides AS (
    SELECT
        donor_id,
        min(age) AS age,
        arg_min(age_kind, age) AS age_kind,
        min(sex) AS sex,
        min(hardy_scale) AS hardy_scale,
        min(cohort) AS cohort,
        median(ischemic_minutes) AS ischemic_minutes,
        count(*) AS n_slides,
        count(DISTINCT age) AS n_ages
    FROM stg_slides
    GROUP BY donor_id
)

SELECT
    donor_id,
    coalesce(dbgap.age, from_slides.age, open_data.age) AS age,
    if(dbgap.age IS NOT NULL, 'exact', coalesce(from_slides.age_kind, open_data.age_kind)) AS age_kind,
    coalesce(dbgap.sex, from_slides.sex, open_data.sex) AS sex,
    coalesce(dbgap.hardy_scale, from_slides.hardy_scale, open_data.hardy_scale) AS hardy_scale,
    coalesce(dbgap.cohort, from_slides.cohort) AS cohort,
    coalesce(dbgap.ischemic_minutes, from_slides.ischemic_minutes) AS ischemic_minutes,
    from_slides.n_slides,
    dbgap.age IS NULL AND from_slides.n_ages > 1 AS has_several_ages
FROM from_slides
LEFT JOIN stg_dbgap_donors AS dbgap USING (donor_id)
LEFT JOIN stg_open_phenotypes AS open_data USING (donor_id)

-- A row for each tissue, with its counts.
-- job: check_tables
-- unique: tissue
SELECT
    tissue,
    organ,
    count(*) AS n_slides,
    count(DISTINCT donor_id) AS n_donors,
    count(exclusion_reason) AS n_excluded,
    count(*) - count(age) AS n_without_age
FROM slides
GROUP BY tissue, organ

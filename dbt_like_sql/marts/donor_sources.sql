-- Which phenotype files know each donor. n_files_lacking counts the study's files that do not.
-- job: check_tables
-- unique: donor_id
-- warn range: n_files_lacking 0 0
SELECT
    donor_id,
    dbgap.donor_id IS NOT NULL AS is_in_dbgap,
    open_data.donor_id IS NOT NULL AS is_in_open_phenotypes,
    (NOT is_in_dbgap AND EXISTS (FROM stg_dbgap_donors))::INTEGER
    + (NOT is_in_open_phenotypes AND EXISTS (FROM stg_open_phenotypes))::INTEGER AS n_files_lacking
FROM donors
LEFT JOIN stg_dbgap_donors AS dbgap USING (donor_id)
LEFT JOIN stg_open_phenotypes AS open_data USING (donor_id)

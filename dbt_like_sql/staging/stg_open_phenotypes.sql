-- GTEx's open phenotypes, without the cell line K-562.
-- unique: donor_id
-- range: age 0 125
SELECT *
FROM raw_open_phenotypes
WHERE donor_id <> 'K-562'

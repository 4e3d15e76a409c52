-- Each donor factor, with its cases and the share of dbGaP's donors for whom it is unknown.
-- unique: factor
SELECT
    factor,
    label,
    factor_group,
    kind,
    count(*) AS n_known,
    (sum(value) FILTER (kind = 'flag'))::BIGINT AS n_cases,
    1 - count(*) / (SELECT count(*) FROM stg_dbgap_donors) AS missing_share
FROM donor_factors
GROUP BY ALL

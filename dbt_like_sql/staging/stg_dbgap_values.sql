-- A row for each donor and dbGaP variable. A value is missing where that variable's own dictionary entry
-- says so: 98 is "not reported" in one variable and a temperature in another. Protected.
-- unique: donor_id variable
SELECT
    answers.donor_id,
    upper(answers.variable) AS variable,
    CASE WHEN codes.is_missing IS NOT TRUE THEN answers.value END AS value,
    CASE WHEN codes.is_missing IS NOT TRUE THEN try_cast(answers.value AS DOUBLE) END AS number,
    CASE WHEN codes.is_missing IS NOT TRUE THEN codes.label END AS label
FROM raw_dbgap_values AS answers
LEFT JOIN raw_dbgap_codes AS codes
    ON upper(codes.variable) = upper(answers.variable)
    -- As numbers where possible, since a spreadsheet saves 99 as 99.0.
    AND coalesce(try_cast(codes.code AS DOUBLE)::VARCHAR, codes.code)
        = coalesce(try_cast(answers.value AS DOUBLE)::VARCHAR, answers.value)
WHERE answers.donor_id <> 'K-562'

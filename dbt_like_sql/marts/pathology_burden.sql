-- Each donor's findings over all tissues: their count, and their rate for each slide assessed.
-- unique: donor_id measure
SELECT donor_id, 'pathology_count' AS measure, count(category)::DOUBLE AS value
FROM slide_pathology
GROUP BY donor_id
UNION ALL
SELECT donor_id, 'pathology_rate' AS measure, count(category) / count(DISTINCT slide_id) AS value
FROM slide_pathology
GROUP BY donor_id

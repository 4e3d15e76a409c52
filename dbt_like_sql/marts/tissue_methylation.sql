-- Each methylation clock's value for each donor and tissue of the study, with replicates averaged.
-- unique: donor_id tissue clock
SELECT donor_id, tissue, clock, unit, avg(value ORDER BY sample_id) AS value
FROM methylation_ages
SEMI JOIN slides USING (donor_id, tissue)
GROUP BY ALL

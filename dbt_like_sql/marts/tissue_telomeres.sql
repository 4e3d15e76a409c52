-- Telomere length of each donor and tissue, z-scored within the tissue, under the study's spelling of both.
-- The tissue `systemic` is the donor's mean z-score.
-- unique: donor_id tissue
WITH measured AS (
    SELECT lower(donor_id) AS donor_key, lower(tissue) AS tissue_key, avg(telomere_length ORDER BY telomere_length) AS telomere_length
    FROM raw_telomeres
    GROUP BY ALL
),

spread AS (
    -- Summed in order, so that equal inputs give equal bits.
    SELECT tissue_key, avg(telomere_length ORDER BY donor_key) AS mean, stddev_samp(telomere_length ORDER BY donor_key) AS sd
    FROM measured
    GROUP BY tissue_key
),

scored AS (
    SELECT donors.donor_id, tissue_key, telomere_length, (telomere_length - mean) / nullif(sd, 0) AS telomere_z
    FROM measured
    JOIN spread USING (tissue_key)
    JOIN donors ON lower(donors.donor_id) = donor_key
)

SELECT donor_id, tissues.tissue, telomere_length, telomere_z
FROM scored
JOIN tissues ON lower(tissues.tissue) = tissue_key
UNION ALL
SELECT donor_id, 'systemic', NULL, avg(telomere_z ORDER BY tissue_key)
FROM scored
GROUP BY donor_id

-- Every dbGaP value of the donors who have a slide, with the variable's description. Protected.
-- unique: donor_id variable
-- references: donor_id donors
SELECT answers.*, variables.description, variables.type, variables.unit
FROM stg_dbgap_values AS answers
SEMI JOIN donors USING (donor_id)
LEFT JOIN raw_dbgap_variables AS variables ON upper(variables.variable) = answers.variable

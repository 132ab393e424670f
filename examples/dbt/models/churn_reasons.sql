-- depends_on: {{ ref('churn_training') }}

WITH undecided AS (
    SELECT * FROM {{ ref('customers') }} WHERE churned IS NULL
)

SELECT customer_id, prediction, rank, evidence, contribution
FROM churn_explain('undecided', top := 2)

-- depends_on: {{ ref('churn_training') }}

WITH undecided AS (
    SELECT * FROM {{ ref('customers') }} WHERE churned IS NULL
)

SELECT customer_id, prediction, probability_true AS churn_risk
FROM churn_predict('undecided', probabilities := true)
